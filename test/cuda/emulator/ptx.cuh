// Takes the place of kernels/cuda/ptx/ptx.cuh.
#pragma once

#include "cuda_runtime.h"

namespace tallystick::cuda::ptx {

template <bool SignedB>
int32_t dp4a(uint32_t a, uint32_t b, int32_t sum) {
  for (int i = 0; i < 4; i++) sum += emulator::byteOf(a, i, true) * emulator::byteOf(b, i, SignedB);
  return sum;
}

inline bool hasM16n8k32() { return emulator::hasM16n8k32; }

template <bool SignedA, bool SignedB>
void m8n8k16(int32_t& c0, int32_t& c1, uint32_t a, uint32_t b) {
  emulator::MmaOperands operands{{a}, {b}, {c0, c1}, SignedA, SignedB};
  emulator::collective(emulator::m8n8k16, &operands);
  c0 = operands.c[0];
  c1 = operands.c[1];
}

template <bool SignedA, bool SignedB>
void m16n8k32(int32_t (&c)[4], uint4 a, uint32_t b0, uint32_t b1) {
  emulator::MmaOperands operands{{a.x, a.y, a.z, a.w}, {b0, b1}, {c[0], c[1], c[2], c[3]}, SignedA, SignedB};
  emulator::collective(emulator::m16n8k32, &operands);
  for (int i = 0; i < 4; i++) c[i] = operands.c[i];
}

}  // namespace tallystick::cuda::ptx
