#include <immintrin.h>

#include "prelude.h"

BEGIN_TARGET("avx2")
namespace tallystick::cpu::avx2 {

#include "avx256.h"

inline Vector addDots(Vector sums, Vector a, Vector b) {
  sums = _mm256_add_epi32(sums, _mm256_madd_epi16(a, b));
#ifndef SIMDE_VERSION
  asm("" : "+x"(sums));  // keeps the compiler from regrouping the additions, which needs more registers than there are
#endif
  return sums;
}

#include "../ops/machine.h"

}  // namespace tallystick::cpu::avx2
END_TARGET
