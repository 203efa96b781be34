// What the addon asks of a native back end. It mirrors src/contract/program.ts and src/engine/backend.ts, which say
// what each field means. Programs arrive validated.
#pragma once

#include <span>
#include <stdexcept>
#include <string>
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
  bool hasLevels;  // if so, its records hold 4-bit indices into these
  alignas(4) int8_t levels[16];

  HOST_DEVICE int groups() const { return divideUp(width, group); }
  HOST_DEVICE int codeBytes(int columns) const { return hasLevels ? divideUp(columns, 2) : columns; }
  HOST_DEVICE size_t recordBytes() const { return 2 + 2 * groups() + codeBytes(width); }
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

// An expected failure, with a code from src/contract/errors.ts.
struct Failure : std::runtime_error {
  Failure(const char* errorCode, const std::string& message) : std::runtime_error(message), code(errorCode) {}
  const char* code;
};

// For what only a bug in the caller can break.
inline void require(bool holds, const char* fault) {
  if (!holds) throw std::invalid_argument(fault);
}

// Fills in what readPage gives. `read(position, head, key, value)` writes an exponent and digits to each of the two.
template <class Read>
void fillPage(const CacheShape& shape, std::span<int32_t> numbers, Read read) {
  const size_t length = 1 + shape.headWidth;
  require(numbers.size() == 2 * length * shape.heads * kBlock, "the numbers do not have their page's length");
  for (int item = 0; item < kBlock * shape.heads; item++) {
    read(item / shape.heads, item % shape.heads, &numbers[2 * item * length], &numbers[(2 * item + 1) * length]);
  }
}

class Machine {
 public:
  virtual ~Machine() = default;
  virtual void upload(int tensor, int firstRow, std::span<const uint8_t> bytes) = 0;
  virtual void run(int from, int to, const Batch& batch) = 0;
  virtual void read(int slot, std::span<int32_t> digits, std::span<int32_t> exponents) = 0;
  virtual void readRow(int slot, int row, std::span<int32_t> digits) = 0;
  virtual void write(int slot, std::span<const int32_t> digits, std::span<const int32_t> exponents) = 0;
  virtual void readPage(int cache, int page, std::span<int32_t> numbers) = 0;
  virtual std::vector<SealSums> takeSealSums() = 0;
  virtual void digestPieces(int slot, int rows, std::span<uint8_t> digests) = 0;
  virtual void bestTokens(int slot, std::span<int32_t> tokens) = 0;
};

}  // namespace tallystick
