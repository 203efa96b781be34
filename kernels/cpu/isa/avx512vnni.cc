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
constexpr int kLanes = 16, kTile = 8;

// The widening multiply takes even lanes, then odd ones.
constexpr int laneOf(int i) { return i % 8 * 2 + i / 8; }

inline __m256i loadHalf(const void* from) { return _mm256_loadu_si256(static_cast<const __m256i*>(from)); }

inline Vector broadcast(int32_t pair) { return _mm512_set1_epi32(pair); }
inline Vector loadPairs(const int8_t* from) { return _mm512_cvtepi8_epi16(loadHalf(from)); }
inline Vector loadPairs(const int16_t* from) { return _mm512_loadu_si512(from); }
inline Vector load(const int32_t* from) { return _mm512_loadu_si512(from); }
inline Vector loadFactors(const int16_t* from) { return _mm512_cvtepi16_epi32(loadHalf(from)); }
inline void store(void* to, Vector vector) { _mm512_storeu_si512(to, vector); }

inline Vector addDots(Vector sums, Vector a, Vector b) {
#ifdef SIMDE_VERSION
  return simde_mm512_dpwssd_epi32(sums, a, b);
#else
  // In assembly because GCC copies the sums to another register around the intrinsic, and then spills.
  asm("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
  return sums;
#endif
}

template <bool IsUniform = false>
inline void addProducts(int64_t* totals, Vector a, Vector b) {
  const Vector even = _mm512_mul_epi32(a, b),
               odd = _mm512_mul_epi32(_mm512_srli_epi64(a, 32), IsUniform ? b : _mm512_srli_epi64(b, 32));
  _mm512_storeu_si512(totals, _mm512_add_epi64(_mm512_loadu_si512(totals), even));
  _mm512_storeu_si512(totals + 8, _mm512_add_epi64(_mm512_loadu_si512(totals + 8), odd));
}

// The permutation reads five bits of an index, so the table is there twice.
inline Vector loadLevels(const int8_t* levels) {
  return _mm512_cvtepi8_epi16(_mm256_broadcastsi128_si256(_mm_loadu_si128(reinterpret_cast<const __m128i*>(levels))));
}

inline Vector lookUp(Vector table, Vector indices, int n) {
  return _mm512_permutexvar_epi16(n == 0 ? indices : _mm512_srli_epi16(indices, 4 * n), table);
}

#include "../ops/machine.h"

}  // namespace tallystick::cpu::avx512vnni
END_TARGET
