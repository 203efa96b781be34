// Runs a grid on one processor thread, with a fiber for each of a block's threads.
#pragma once

#include <functional>
#include <random>

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned width = 1, unsigned height = 1, unsigned depth = 1) : x(width), y(height), z(depth) {}
};

extern dim3 threadIdx, blockIdx, blockDim;

namespace emulator {

constexpr int kLanes = 32;

[[noreturn]] void fail(const char* fault);

// Seeded by PROPERTY_SEED.
std::mt19937& random();

void runGrid(dim3 grid, unsigned threads, const std::function<void()>& kernel);

// Waits for the block. All its threads must be waiting at the same line.
void barrier(int line);

// Waits for the warp, whose lanes must all ask for the same operation. It then runs once, on all their operands.
using Operation = void (*)(void* const (&operands)[kLanes]);
void collective(Operation operation, void* operands);

}  // namespace emulator
