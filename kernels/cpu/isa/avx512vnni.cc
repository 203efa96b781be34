// GCC 12 takes the deliberately undefined vectors in its own header for a mistake.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

#include "prelude.h"

BEGIN_TARGET("avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")
namespace tallystick::cpu::avx512vnni {

using Vector = __m512i;
constexpr int kLanes = 16, kTile = 12;

// The widening multiply takes even lanes, then odd ones.
constexpr int laneOf(int i) { return i % 8 * 2 + i / 8; }

inline __m256i loadHalf(const void* from) { return _mm256_loadu_si256(static_cast<const __m256i*>(from)); }

inline Vector broadcast(int32_t pair) { return _mm512_set1_epi32(pair); }
inline Vector loadPairs(const int8_t* from) { return _mm512_cvtepi8_epi16(loadHalf(from)); }
inline Vector loadPairs(const int16_t* from) { return _mm512_loadu_si512(from); }
inline Vector loadFactors(const int16_t* from) { return _mm512_cvtepi16_epi32(loadHalf(from)); }
inline void store(int32_t* to, Vector vector) { _mm512_storeu_si512(to, vector); }

inline Vector addDots(Vector sums, Vector a, Vector b) {
  // In assembly because GCC copies the sums to another register around the intrinsic, and then spills.
  asm("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
  return sums;
}

inline void addProducts(int64_t* totals, Vector a, Vector b) {
  const Vector even = _mm512_mul_epi32(a, b),
               odd = _mm512_mul_epi32(_mm512_srli_epi64(a, 32), _mm512_srli_epi64(b, 32));
  _mm512_storeu_si512(totals, _mm512_add_epi64(_mm512_loadu_si512(totals), even));
  _mm512_storeu_si512(totals + 8, _mm512_add_epi64(_mm512_loadu_si512(totals + 8), odd));
}

inline void lookUp(const int8_t* levels, const int8_t* bytes, int8_t* low, int8_t* high) {
  const Vector table = _mm512_broadcast_i32x4(_mm_loadu_si128(reinterpret_cast<const __m128i*>(levels)));
  const Vector both = _mm512_loadu_si512(bytes), mask = _mm512_set1_epi8(15);
  _mm512_storeu_si512(low, _mm512_shuffle_epi8(table, both & mask));
  _mm512_storeu_si512(high, _mm512_shuffle_epi8(table, _mm512_srli_epi16(both, 4) & mask));
}

#include "../ops/machine.h"

}  // namespace tallystick::cpu::avx512vnni
END_TARGET
