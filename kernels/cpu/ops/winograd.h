// Winograd's inner product trades a multiplication for two additions:
//
//   w·a + v·b = (w + b)·(v + a) − w·v − a·b
//
// Here w and a are the first half of a strip of codes and of activations, and v and b the second. The crossed terms,
// w·v and a·b, are computed once for a panel and once for a list. Only every other list of a tile goes this way, which
// keeps both the multipliers and the adders busy on a processor that has twice as many adders.
#pragma once

#include "panel.h"

namespace winograd {

using Words = uint16_t __attribute__((vector_size(sizeof(Vector))));

inline Vector addWords(Vector a, Vector b) { return Vector(Words(a) + Words(b)); }

constexpr int kSteps = kStrip / 4;  // in half a strip

constexpr bool takes(int list) { return list % 2 == 0; }

// Whether any code can be added to any of these within 16 bits. All but about one list in a hundred have the room.
inline bool hasRoom(const int16_t* digits, int width) {
  int16_t lowest = 0, highest = 0;
  for (int i = 0; i < width; i++) lowest = least(lowest, digits[i]), highest = most(highest, digits[i]);
  return lowest >= INT16_MIN - INT8_MIN && highest <= INT16_MAX - INT8_MAX;
}

// −a·b of a group, mod 2^32. That is enough, since the sum that it goes into ends below 2^30.
inline int32_t crossList(const int16_t* digits, int strips) {
  uint32_t sum = 0;
  for (; strips > 0; strips--, digits += kStrip) {
    UNROLL(1) for (int i = 0; i < kStrip / 2; i++) sum += digits[i] * digits[kStrip / 2 + i];
  }
  return static_cast<int32_t>(-sum);
}

// −w·v of a group, for one half of a panel.
inline Vector crossPanel(Codes<int16_t, false> panel, int strips, int half) {
  Vector sums = broadcast(0);
  for (; strips > 0; strips--, panel.skip(2 * kSteps * panel.kStepBytes)) {
    UNROLL(8) for (int step = 0; step < kSteps; step++) {
      sums = addDots(sums, panel.pairs(step, half), panel.pairs(kSteps + step, half));
    }
  }
  return Vector(-Lanes(sums));
}

// Reads a widened panel, and beside it each group's crossList for the lists of a tile.
struct Reader {
  static constexpr bool kIsFar = false;
  const int16_t* at;
  const int32_t* crossed;

  void skip(size_t bytes) { at += bytes / sizeof(int16_t), crossed += kTile; }
};

// As for any other reader, except that w·v is still in the sums of the lists that it takes.
template <int Lists, class Use>
[[gnu::always_inline]] inline void multiply(Reader reader, const int16_t* tile, int strips, Use use) {
  Codes<int16_t, false> panel{reader.at};
  Vector sums[Lists][2];
  UNROLL(16) for (int list = 0; list < Lists; list++) {
    sums[list][0] = sums[list][1] = broadcast(takes(list) ? reader.crossed[list] : 0);
  }
  do {
    UNROLL(8) for (int step = 0; step < kSteps; step++) {
      const Vector w[] = {panel.pairs(step, 0), panel.pairs(step, 1)};
      const Vector v[] = {panel.pairs(kSteps + step, 0), panel.pairs(kSteps + step, 1)};
      UNROLL(16) for (int list = 0; list < Lists; list++) {
        const Vector a = broadcastPair(tile, list, step), b = broadcastPair(tile, list, kSteps + step);
        UNROLL(2) for (int half = 0; half < 2; half++) {
          Vector& sum = sums[list][half];
          sum = takes(list) ? addDots(sum, addWords(w[half], b), addWords(v[half], a))
                            : addDots(addDots(sum, w[half], a), v[half], b);
        }
      }
    }
    tile += kTileStrip;
    panel.skip(2 * kSteps * panel.kStepBytes);
  } while (--strips > 0);
  UNROLL(32) for (int i = 0; i < 2 * Lists; i++) use(i % Lists, i / Lists, sums[i % Lists][i / Lists]);
}

}  // namespace winograd
