// Every inner product is taken between a panel and a tile, so that no sum ever crosses lanes.
//
// A panel is kPanel lists side by side (matrix rows, keys, or columns of values), laid out [pair][list][2].
// A tile is up to kTile lists of int16 (activations, queries or attention weights), laid out [strip][list][kStrip].
#pragma once

using Lanes = uint32_t __attribute__((vector_size(sizeof(Vector))));

constexpr int kPanel = 2 * kLanes;
constexpr int kStrip = 32;
constexpr int kPanelStrip = kPanel * kStrip, kTileStrip = kTile * kStrip;

constexpr int kAheadBytes = 4096;  // how far ahead of a stream to prefetch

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

inline Vector broadcastPair(const int16_t* strip, int list, int step) {
  int32_t pair;
  std::memcpy(&pair, strip + list * kStrip + 2 * step, sizeof pair);
  return broadcast(pair);
}

inline void addMultiples(int64_t* totals, Vector a, int32_t factor) { addProducts<true>(totals, a, broadcast(factor)); }

// Readers of a panel. A step is a pair of columns, and gives a vector for each half of the panel.
// One that is far lies in memory, and must be fetched ahead.
template <class Code, bool IsFar = true>
struct Codes {
  static constexpr bool kIsFar = IsFar;
  static constexpr int kStepBytes = 2 * kPanel * sizeof(Code);
  const Code* at;

  Vector pairs(int step, int half) const { return loadPairs(at + (2 * step + half) * kPanel); }
  void skip(size_t bytes) { at += bytes / sizeof(Code); }
};

// Each int16 holds four indices: its place in both halves, for two steps.
struct Indices {
  static constexpr bool kIsFar = true;
  static constexpr int kStepBytes = kPanel;
  const int16_t* at;
  Vector levels;

  Vector pairs(int step, int half) const {
    return lookUp(levels, loadPairs(at + step / 2 * kPanel), step % 2 * 2 + half);
  }
  void skip(size_t bytes) { at += bytes / sizeof(int16_t); }
};

// Calls use(list, half, sums) with the 32-bit dot products of each list of the tile with each half of the panel.
template <int Lists, class Reader, class Use>
[[gnu::always_inline]] inline void multiply(Reader panel, const int16_t* tile, int strips, Use use) {
  // Each sum waits for the one before it, so with few lists the steps take turns at two sets of them.
  constexpr int kSets = Lists <= 2 ? 2 : 1;
  Vector sums[kSets * Lists][2];
  UNROLL(16) for (int i = 0; i < kSets * Lists; i++) sums[i][0] = sums[i][1] = broadcast(0);

  // One loop that always runs: around any other, compilers move all the sums from register to register.
  do {
    UNROLL(16) for (int step = 0; step < kStrip / 2; step++) {
      if (const int offset = step * Reader::kStepBytes; Reader::kIsFar && offset % kCacheLine == 0) {
        __builtin_prefetch(reinterpret_cast<const char*>(panel.at) + offset + kAheadBytes);
      }
      const Vector low = panel.pairs(step, 0), high = panel.pairs(step, 1);
      UNROLL(16) for (int list = 0; list < Lists; list++) {
        const Vector pairs = broadcastPair(tile, list, step);
        Vector* own = sums[step % kSets * Lists + list];
        own[0] = addDots(own[0], low, pairs);
        own[1] = addDots(own[1], high, pairs);
      }
    }
    tile += kTileStrip;
    panel.skip(kStrip / 2 * Reader::kStepBytes);
  } while (--strips > 0);

  UNROLL(32) for (int i = 0; i < 2 * Lists; i++) {
    const int half = i / Lists, list = i % Lists;
    Vector sum = sums[list][half];
    if constexpr (kSets == 2) sum = Vector(Lanes(sum) + Lanes(sums[Lists + list][half]));
    use(list, half, sum);
  }
}

// Calls body.operator()<lists>(), since the sums stay in registers only if their number is a constant.
template <int Lists = kTile, class Body>
void withLists(int lists, Body body) {
  if (lists == Lists) return body.template operator()<Lists>();
  if constexpr (Lists > 1) withLists<Lists - 1>(lists, body);
}
