// The only inline assembly. Each byte of a word is a number: signed if its flag says so, and otherwise unsigned.
#pragma once

#include <cstdint>

namespace tallystick::cuda::ptx {

// sum + the dot product of four signed bytes and four others.
template <bool SignedB>
__device__ inline int32_t dp4a(uint32_t a, uint32_t b, int32_t sum) {
  if constexpr (SignedB) {
    asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  } else {
    asm("dp4a.s32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  }
  return sum;
}

// Compute capability 7.5 has only m8n8k16.
__device__ constexpr bool hasM16n8k32() {
#if __CUDA_ARCH__ >= 800
  return true;
#else
  return false;
#endif
}

#define TALLYSTICK_FOR_SIGNS(instruction) \
  if constexpr (SignedA && SignedB) {     \
    instruction("s8.s8");                 \
  } else if constexpr (SignedA) {         \
    instruction("s8.u8");                 \
  } else if constexpr (SignedB) {         \
    instruction("u8.s8");                 \
  } else {                                \
    instruction("u8.u8");                 \
  }

#define TALLYSTICK_M8N8K16(types)                                                                   \
  asm volatile("mma.sync.aligned.m8n8k16.row.col.s32." types ".s32 {%0, %1}, {%2}, {%3}, {%0, %1};" \
               : "+r"(c0), "+r"(c1)                                                                 \
               : "r"(a), "r"(b))

#define TALLYSTICK_M16N8K32(types)                                                    \
  asm volatile("mma.sync.aligned.m16n8k32.row.col.s32." types                         \
               ".s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])                       \
               : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1))

template <bool SignedA, bool SignedB>
__device__ inline void m8n8k16(int32_t& c0, int32_t& c1, uint32_t a, uint32_t b) {
  TALLYSTICK_FOR_SIGNS(TALLYSTICK_M8N8K16)
}

template <bool SignedA, bool SignedB>
__device__ inline void m16n8k32(int32_t (&c)[4], uint4 a, uint32_t b0, uint32_t b1) {
  if constexpr (hasM16n8k32()) TALLYSTICK_FOR_SIGNS(TALLYSTICK_M16N8K32)
}

}  // namespace tallystick::cuda::ptx
