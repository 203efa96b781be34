// SHA-256 of kLanes pieces at once, one in each lane.
#pragma once

#include "panel.h"

#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, Lanes{__VA_ARGS__})
#endif

// Swaps the off-diagonal blocks of a square of words, with a side of `Side`, and then those of each half that size.
template <int Side = kLanes / 2>
[[gnu::always_inline]] inline void transpose(Lanes* rows) {
  const auto swap = [&]<size_t... I>(Lanes& a, Lanes& b, std::index_sequence<I...>) {
    const Lanes low = SHUFFLE(a, b, (I & Side ? kLanes + I - Side : I)...);
    b = SHUFFLE(a, b, (I & Side ? kLanes + I : I + Side)...);
    a = low;
  };
  UNROLL(16) for (int i = 0; i < kLanes; i++) {
    if ((i & Side) == 0) swap(rows[i], rows[i + Side], std::make_index_sequence<kLanes>());
  }
  if constexpr (Side > 1) transpose<Side / 2>(rows);
}

inline Lanes swapBytes(Lanes words) {
  return ((words << 8 | words >> 24) & 0x00FF00FF) | ((words >> 8 | words << 24) & 0xFF00FF00);
}

struct Piece {
  const int32_t* digits;  // can be read up to a multiple of 16
  uint8_t* digest;
};

// At most kLanes pieces, each of `count` digits.
inline void digestTogether(std::span<const Piece> pieces, int count) {
  const int32_t* digits[kLanes];
  for (size_t lane = 0; lane < kLanes; lane++) digits[lane] = pieces[least(lane, pieces.size() - 1)].digits;
  const Sha256<Lanes> hash(count, [&](int at, Lanes(&words)[16]) {
    UNROLL(4) for (int start = 0; start < 16; start += kLanes) {
      UNROLL(16) for (int lane = 0; lane < kLanes; lane++) {
        std::memcpy(&words[start + lane], digits[lane] + at + start, sizeof(Lanes));
        words[start + lane] = swapBytes(words[start + lane]);
      }
      transpose(words + start);
    }
  });
  for (int i = 0; i < 8; i++) {
    const auto words = std::bit_cast<std::array<uint32_t, kLanes>>(swapBytes(hash.state[i]));
    for (size_t lane = 0; lane < pieces.size(); lane++) std::memcpy(pieces[lane].digest + 4 * i, &words[lane], 4);
  }
}
