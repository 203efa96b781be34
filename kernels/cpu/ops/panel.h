// Every inner product is taken between a panel and a tile, so that no sum ever crosses lanes.
//
// A panel is kPanel lists side by side (matrix rows, keys, or columns of values), laid out [pair][list][2].
// A tile is up to kTile lists of int16 (activations, queries or attention weights), laid out [strip][list][kStrip].
#pragma once

constexpr int kPanel = 2 * kLanes;
constexpr int kStrip = 32;
constexpr int kPanelStrip = kPanel * kStrip, kTileStrip = kTile * kStrip;

constexpr int kAheadBytes = 2048;  // how far ahead of a stream to prefetch

constexpr int stripsOf(int width) { return divideUp(width, kStrip); }

constexpr int panelIndex(int place, int column) { return (column / 2 * kPanel + place) * 2 + column % 2; }

constexpr int tileIndex(int list, int column) { return column / kStrip * kTileStrip + list * kStrip + column % kStrip; }

// Where list i of a panel must lie for addProducts to give its total in place i.
constexpr int placeOf(int i) { return i / kLanes * kLanes + laneOf(i % kLanes); }

// `from` is padded with zeros to whole strips.
inline void putInTile(const int16_t* from, int strips, int16_t* tile, int list) {
  for (int strip = 0; strip < strips; strip++) {
    std::memcpy(tile + tileIndex(list, strip * kStrip), from + strip * kStrip, sizeof(int16_t) * kStrip);
  }
}

// Calls use(list, half, sums) with the 32-bit dot products of each list of the tile with each half of the panel.
template <int Lists, class Code, class Use>
[[gnu::always_inline]] inline void multiply(const Code* panel, const int16_t* tile, int strips, Use use) {
  Vector sums[Lists][2];
  UNROLL(16) for (int list = 0; list < Lists; list++) sums[list][0] = sums[list][1] = broadcast(0);

  for (int strip = 0; strip < strips; strip++, tile += kTileStrip) {
    UNROLL(4) for (int column = 0; column < kStrip; column += 2, panel += 2 * kPanel) {
      if (column * kPanel * sizeof(Code) % kCacheLine == 0) {
        __builtin_prefetch(reinterpret_cast<const char*>(panel) + kAheadBytes);
      }
      const Vector low = loadPairs(panel), high = loadPairs(panel + kPanel);
      UNROLL(16) for (int list = 0; list < Lists; list++) {
        int32_t pair;
        std::memcpy(&pair, tile + list * kStrip + column, sizeof pair);
        const Vector pairs = broadcast(pair);
        sums[list][0] = addDots(sums[list][0], low, pairs);
        sums[list][1] = addDots(sums[list][1], high, pairs);
      }
    }
  }

  UNROLL(16) for (int list = 0; list < Lists; list++) {
    use(list, 0, sums[list][0]);
    use(list, 1, sums[list][1]);
  }
}

// Calls body.operator()<lists>(), since the sums stay in registers only if their number is a constant.
template <int Lists = kTile, class Body>
void withLists(int lists, Body body) {
  if (lists == Lists) return body.template operator()<Lists>();
  if constexpr (Lists > 1) withLists<Lists - 1>(lists, body);
}
