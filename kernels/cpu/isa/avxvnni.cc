#include <immintrin.h>

#include "prelude.h"

BEGIN_TARGET("avx2,avxvnni")
namespace tallystick::cpu::avxvnni {

#include "avx256.h"

inline Vector addDots(Vector sums, Vector a, Vector b) {
#ifdef SIMDE_VERSION
  return simde_mm256_dpwssd_epi32(sums, a, b);
#else
  // In assembly for the reason that avx512vnni.cc gives.
  asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b));
  return sums;
#endif
}

#include "../ops/machine.h"

}  // namespace tallystick::cpu::avxvnni
END_TARGET
