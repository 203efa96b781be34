// Every 64-bit ARM processor has these instructions, so there is nothing to turn on.
#include <arm_neon.h>

#include "prelude.h"

namespace tallystick::cpu::neon {

using Vector = int32x4_t;
constexpr int kLanes = 4, kTile = 8;

constexpr int laneOf(int i) { return i; }

inline Vector broadcast(int32_t pair) { return vdupq_n_s32(pair); }
inline Vector loadPairs(const int8_t* from) { return vreinterpretq_s32_s16(vmovl_s8(vld1_s8(from))); }
inline Vector loadPairs(const int16_t* from) { return vreinterpretq_s32_s16(vld1q_s16(from)); }
inline Vector load(const int32_t* from) { return vld1q_s32(from); }
inline Vector loadFactors(const int16_t* from) { return vmovl_s16(vld1_s16(from)); }
inline void store(void* to, Vector vector) { std::memcpy(to, &vector, sizeof vector); }

// Narrowing takes each pair's first or second number. A panel's and a list's are taken once and used many times.
inline Vector addDots(Vector sums, Vector a, Vector b) {
  return vmlal_s16(vmlal_s16(sums, vmovn_s32(a), vmovn_s32(b)), vshrn_n_s32(a, 16), vshrn_n_s32(b, 16));
}

template <bool IsUniform = false>
inline void addProducts(int64_t* totals, Vector a, Vector b) {
  vst1q_s64(totals, vmlal_s32(vld1q_s64(totals), vget_low_s32(a), vget_low_s32(b)));
  vst1q_s64(totals + 2, vmlal_high_s32(vld1q_s64(totals + 2), a, b));
}

inline Vector loadLevels(const int8_t* levels) { return vreinterpretq_s32_s8(vld1q_s8(levels)); }

inline Vector lookUp(Vector table, Vector indices, int n) {
  const uint8x16_t both = vreinterpretq_u8_s32(indices), nibbles = n % 2 ? vshrq_n_u8(both, 4) : both & 15;
  const int16x8_t bytes = vreinterpretq_s16_s8(vqtbl1q_s8(vreinterpretq_s8_s32(table), nibbles));
  return vreinterpretq_s32_s16(vshrq_n_s16(n / 2 ? bytes : vshlq_n_s16(bytes, 8), 8));
}

#include "../ops/machine.h"

}  // namespace tallystick::cpu::neon
