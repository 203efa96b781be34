// The instructions that a warp executes together.
#pragma once

#include <cstdint>

#include "threads.h"

namespace emulator {

struct ShuffleOperands {
  uint64_t value, result;
  int laneMask;
};

void shuffleXor(void* const (&operands)[kLanes]);

struct MmaOperands {
  uint32_t a[4], b[2];
  int32_t c[4];
  bool signedA, signedB;
};

void m8n8k16(void* const (&operands)[kLanes]);
void m16n8k32(void* const (&operands)[kLanes]);

// Each launch is on compute capability 7.5 or 8.0, at random.
extern bool hasM16n8k32;

inline int32_t byteOf(uint32_t word, int index, bool isSigned) {
  const auto byte = static_cast<uint8_t>(word >> 8 * index);
  return isSigned ? static_cast<int8_t>(byte) : byte;
}

}  // namespace emulator
