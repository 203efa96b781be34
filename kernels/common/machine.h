// What the addon asks of a native back end. It mirrors src/contract/program.ts and src/engine/backend.ts, which say
// what each field means. Programs arrive validated.
#pragma once

#include <new>
#include <span>
#include <vector>

#include "scalar.h"

namespace tallystick {

constexpr int kNone = -1;

enum class Op { kEmbed, kConstant, kLinear, kSlice, kAdd, kScale, kNorm, kRope, kGate, kStore, kAttention, kLogits };

struct Instruction {
  Op op;
  int first, second, output, tensor, cache, argument;
  Constant constant;
};

struct TensorShape {
  size_t bytes;
  int rows;  // 0 unless it is a matrix
  int width, group, exponent;

  int groups() const { return (width + group - 1) / group; }
};

struct CacheShape {
  int heads, headWidth, pool;
};

struct Program {
  std::vector<Instruction> instructions;
  std::vector<TensorShape> tensors;
  std::vector<int> slotWidths;
  std::vector<CacheShape> caches;
  int pools;
};

struct Batch {
  std::vector<int32_t> tokens, positions, tables, pages;

  int rows() const { return static_cast<int>(tokens.size()); }
};

struct SealSums {
  int tensor;
  std::vector<int64_t> inputs;
  WideSum totals;
};

struct OutOfMemory : std::bad_alloc {
  explicit OutOfMemory(size_t wanted) : bytes(wanted) {}
  size_t bytes;
};

class Machine {
 public:
  virtual ~Machine() = default;
  virtual void upload(int tensor, int firstRow, std::span<const uint8_t> bytes) = 0;
  virtual void run(int from, int to, const Batch& batch) = 0;
  virtual void read(int slot, std::span<int32_t> digits, std::span<int32_t> exponents) = 0;
  virtual void write(int slot, std::span<const int32_t> digits, std::span<const int32_t> exponents) = 0;
  virtual std::vector<SealSums> takeSealSums() = 0;
};

}  // namespace tallystick
