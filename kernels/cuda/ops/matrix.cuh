// A weight matrix on the device, and the kernel that lays out its records.
#pragma once

#include "layout.cuh"

namespace tallystick::cuda {

// One group's scales for rows g and g + 8 of a panel.
struct ScalePair {
  int32_t both;

  __device__ int32_t of(int half) const { return half == 0 ? static_cast<int16_t>(both) : both >> 16; }
};

// One allocation holds the codes, then the scales, then each row's shift. Padding is zero.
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

  __device__ Fragment* strip(int panel, int index) const {
    return codes + (static_cast<size_t>(panel) * strips + index) * kWarp;
  }
  __device__ ScalePair* group(int panel, int index) const {
    return scales + (static_cast<size_t>(panel) * groups + index) * 8;
  }

  __device__ int8_t& code(int row, int column) const {
    return reinterpret_cast<int8_t*>(strip(row / kPanel, column / kStrip))[byteInPanel(row % kPanel, column)];
  }
  __device__ ScalePair& scale(int row, int index) const { return group(row / kPanel, index)[row % 8]; }
  __device__ int32_t weight(int row, int column) const {
    return code(row, column) * scale(row, column / shape.group).of(row % kPanel / 8);
  }

 private:
  size_t codeBytes() const { return static_cast<size_t>(panels) * strips * kWarp * sizeof(Fragment); }
  size_t scaleBytes() const { return static_cast<size_t>(panels) * groups * 8 * sizeof(ScalePair); }
};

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
  for (int column = Block::rank(); column < matrix.shape.width; column += Block::size()) {
    matrix.code(row, column) = static_cast<int8_t>(record[2 + 2 * groups + column]);
  }
}

}  // namespace tallystick::cuda
