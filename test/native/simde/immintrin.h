// Stands in for the compiler's header, so that the x86 kernels' logic runs on any processor.
#pragma once

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

// SIMDe 0.8 lacks these.
#define _mm512_cvtepi16_epi32(from) widenHalves(from)

inline simde__m512i widenHalves(simde__m256i from) {
  return simde_mm512_inserti64x4(
      simde_mm512_castsi256_si512(simde_mm256_cvtepi16_epi32(simde_mm256_castsi256_si128(from))),
      simde_mm256_cvtepi16_epi32(simde_mm256_extracti128_si256(from, 1)), 1);
}
