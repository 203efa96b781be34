// The primitives that the 256-bit x86 instruction sets share: all but addDots.
#pragma once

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

template <bool IsUniform = false>
inline void addProducts(int64_t* totals, Vector a, Vector b) {
  const Vector even = _mm256_mul_epi32(a, b),
               odd = _mm256_mul_epi32(_mm256_srli_epi64(a, 32), IsUniform ? b : _mm256_srli_epi64(b, 32));
  store(totals, _mm256_add_epi64(load(totals), even));
  store(totals + 4, _mm256_add_epi64(load(totals + 4), odd));
}

inline Vector loadLevels(const int8_t* levels) { return _mm256_broadcastsi128_si256(loadHalf(levels)); }

inline Vector lookUp(Vector table, Vector indices, int n) {
  const Vector bytes =
      _mm256_shuffle_epi8(table, (n % 2 ? _mm256_srli_epi16(indices, 4) : indices) & _mm256_set1_epi8(15));
  return _mm256_srai_epi16(n / 2 ? bytes : _mm256_slli_epi16(bytes, 8), 8);
}
