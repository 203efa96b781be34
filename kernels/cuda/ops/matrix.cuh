// A weight matrix on the device, and the kernel that lays out its records.
#pragma once

#include "layout.cuh"

namespace tallystick::cuda {

// One group's scales for rows g and g + 8 of a panel.
struct ScalePair {
  int32_t both;

  __device__ int32_t of(int half) const { return half == 0 ? static_cast<int16_t>(both) : both >> 16; }
};

// One allocation holds the codes, then the scales, then each row's shift. With 4-bit indices, a lane has one
// fragment for a whole stretch, in which they lie in the order of the codes that they stand for.
struct Matrix {
  TensorShape shape;
  int panels, strips, groups;
  Fragment* codes;
  ScalePair* scales;
  uint8_t* shifts;

  Matrix() = default;

  explicit Matrix(const TensorShape& of)
      : shape(of),
        panels(divideUp(of.rows, kPanel)),
        strips(roundUp(divideUp(of.width, kStrip), kStretch)),
        groups(divideUp(strips * kStrip, of.group)),
        codes(nullptr),
        scales(nullptr),
        shifts(nullptr) {}

  size_t bytes() const { return codeBytes() + scaleBytes() + shape.rows; }

  void place(std::byte* memory) {
    codes = reinterpret_cast<Fragment*>(memory);
    scales = reinterpret_cast<ScalePair*>(memory + codeBytes());
    shifts = reinterpret_cast<uint8_t*>(memory + codeBytes() + scaleBytes());
  }

  __device__ Fragment* panel(int index) const { return codes + static_cast<size_t>(index) * panelFragments(); }
  __device__ ScalePair* group(int ofPanel, int index) const {
    return scales + (static_cast<size_t>(ofPanel) * groups + index) * 8;
  }

  // It holds this column's code, or the indices of its pair of columns, as a record does.
  __device__ uint8_t& byte(int row, int column) const {
    auto* bytes = reinterpret_cast<uint8_t*>(panel(row / kPanel));
    const int strip = column / kStrip, place = byteInPanel(row % kPanel, column);
    if (!shape.hasLevels) return bytes[strip * kPanel * kStrip + place];
    return bytes[strip / kStretch * kPanel * kStrip + place / 16 * 16 + strip % kStretch * 8 + place % 16 / 2];
  }
  __device__ int32_t code(int row, int column) const {
    const uint8_t stored = byte(row, column);
    return shape.hasLevels ? shape.levels[stored >> 4 * (column % 2) & 15] : static_cast<int8_t>(stored);
  }
  __device__ ScalePair& scale(int row, int index) const { return group(row / kPanel, index)[row % 8]; }
  __device__ int32_t weight(int row, int column) const {
    return code(row, column) * scale(row, column / shape.group).of(row % kPanel / 8);
  }

 private:
  HOST_DEVICE int panelFragments() const { return shape.codeBytes(strips * kWarp); }
  size_t codeBytes() const { return static_cast<size_t>(panels) * panelFragments() * sizeof(Fragment); }
  size_t scaleBytes() const { return static_cast<size_t>(panels) * groups * 8 * sizeof(ScalePair); }
};

// The codes that sixteen indices stand for. A byte permutation picks among eight bytes, so each half of the levels is
// tried, and an index's top bit picks between the two.
__device__ inline Fragment lookUp(const TensorShape& shape, uint32_t first, uint32_t last) {
  uint32_t levels[4];
  memcpy(levels, __builtin_assume_aligned(shape.levels, 4), sizeof levels);
  const auto four = [&](uint32_t indices) {
    const uint32_t low = __byte_perm(levels[0], levels[1], indices & 0x7777);
    const uint32_t high = __byte_perm(levels[2], levels[3], indices & 0x7777);
    return __byte_perm(low, high, 0x3210 | (indices & 0x8888) >> 1);
  };
  return {four(first), four(first >> 16), four(last), four(last >> 16)};
}

struct PackWork {
  Matrix matrix;
  const uint8_t* records;
  int firstRow;
};

// A block takes a record.
__global__ void pack(const __grid_constant__ PackWork work) {
  const Matrix& matrix = work.matrix;
  const int row = work.firstRow + static_cast<int>(blockIdx.x), groups = matrix.shape.groups();
  const uint8_t* record = work.records + blockIdx.x * matrix.shape.recordBytes();
  const auto number = [&](int index) { return static_cast<int16_t>(record[2 * index] | record[2 * index + 1] << 8); };
  if (Block::rank() == 0) matrix.shifts[row] = static_cast<uint8_t>(clamp(matrix.shape.exponent - number(0), 0, 62));
  for (int index = Block::rank(); index < groups; index += Block::size()) {
    const int16_t scale = number(1 + index);
    memcpy(reinterpret_cast<int16_t*>(&matrix.scale(row, index)) + row % kPanel / 8, &scale, sizeof scale);
  }
  for (int index = Block::rank(); index < matrix.shape.codeBytes(matrix.shape.width); index += Block::size()) {
    matrix.byte(row, matrix.shape.hasLevels ? 2 * index : index) = record[2 + 2 * groups + index];
  }
}

}  // namespace tallystick::cuda
