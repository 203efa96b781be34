#include <immintrin.h>

#include "prelude.h"

BEGIN_TARGET("avx2")
namespace tallystick::cpu::avx2 {

using Vector = __m256i;
constexpr int kLanes = 8, kTile = 6;

// The widening multiply takes even lanes, then odd ones.
constexpr int laneOf(int i) { return i % 4 * 2 + i / 4; }

inline __m128i loadHalf(const void* from) { return _mm_loadu_si128(static_cast<const __m128i*>(from)); }
inline Vector load(const void* from) { return _mm256_loadu_si256(static_cast<const Vector*>(from)); }

inline Vector broadcast(int32_t pair) { return _mm256_set1_epi32(pair); }
inline Vector loadPairs(const int8_t* from) { return _mm256_cvtepi8_epi16(loadHalf(from)); }
inline Vector loadPairs(const int16_t* from) { return load(from); }
inline Vector loadFactors(const int16_t* from) { return _mm256_cvtepi16_epi32(loadHalf(from)); }
inline void store(void* to, Vector vector) { _mm256_storeu_si256(static_cast<Vector*>(to), vector); }

inline Vector addDots(Vector sums, Vector a, Vector b) {
  sums = _mm256_add_epi32(sums, _mm256_madd_epi16(a, b));
  asm("" : "+x"(sums));  // keeps the compiler from regrouping the additions, which needs more registers than there are
  return sums;
}

inline void addProducts(int64_t* totals, Vector a, Vector b) {
  const Vector even = _mm256_mul_epi32(a, b),
               odd = _mm256_mul_epi32(_mm256_srli_epi64(a, 32), _mm256_srli_epi64(b, 32));
  store(totals, _mm256_add_epi64(load(totals), even));
  store(totals + 4, _mm256_add_epi64(load(totals + 4), odd));
}

inline void lookUp(const int8_t* levels, const int8_t* bytes, int8_t* low, int8_t* high) {
  const Vector table = _mm256_broadcastsi128_si256(loadHalf(levels)), both = load(bytes), mask = _mm256_set1_epi8(15);
  store(low, _mm256_shuffle_epi8(table, both & mask));
  store(high, _mm256_shuffle_epi8(table, _mm256_srli_epi16(both, 4) & mask));
}

#include "../ops/machine.h"

}  // namespace tallystick::cpu::avx2
END_TARGET
