// How numbers lie on the device. Each operand of an inner product is kept as the fragments of an int8 tensor-core
// product, so a warp loads it with one coalesced 16-byte read a lane, and needs no shared memory to rearrange it.
//
// A strip is 32 columns, a panel is 16 rows of a matrix, and a tile is 8 lists that multiply it. Lane 4g + t holds
// columns 8t to 8t + 7 of a strip: of rows g and g + 8 of a panel, and of list g of a tile. The hardware numbers the
// columns otherwise, but alike on both sides, which is all that a dot product needs.
#pragma once

#include "../../common/machine.h"
#include "team.cuh"

namespace tallystick::cuda {

constexpr int kStrip = 32, kPanel = 16, kTile = 8;
constexpr int kStretch = 2;  // strips that a warp of `linear` takes at a time; a matrix's rows are padded to them

using Fragment = uint4;

// A lane's share of a panel times a tile is four places.
constexpr int kPlaces = 4;
__device__ inline int rowOfPlace(int place) { return laneIndex() / 4 + 8 * (place / 2); }
__device__ inline int listOfPlace(int place) { return 2 * (laneIndex() % 4) + place % 2; }

// Within a strip of a panel. A lane's words are: row g's first four columns, row g + 8's, and then their last four.
HOST_DEVICE inline int byteInPanel(int row, int column) {
  return 16 * (4 * (row % 8) + column % kStrip / 8) + 8 * (column % 8 / 4) + 4 * (row / 8) + column % 4;
}

// An int16 is a signed high byte and an unsigned low byte, which are kept `apart`.
HOST_DEVICE inline int32_t getDigit(const uint8_t* high, int apart) {
  return 256 * static_cast<int8_t>(*high) + high[apart];
}

__device__ inline void putDigit(uint8_t* high, int apart, int32_t digit) {
  *high = static_cast<uint8_t>(digit >> 8);
  high[apart] = static_cast<uint8_t>(digit);
}

// Lists of int16. A lane's words are eight high bytes and then eight low bytes.
struct Lists {
  Fragment* data;
  int strips;

  static size_t fragments(size_t lists, int strips) { return divideUp<size_t>(lists, kTile) * strips * kWarp; }

  __device__ Fragment* at(int list, int column) const {
    return data + (static_cast<size_t>(list / kTile) * strips + column / kStrip) * kWarp + 4 * (list % kTile) +
           column % kStrip / 8;
  }
  __device__ int32_t get(int list, int column) const { return getDigit(high(list, column), 8); }
  __device__ void put(int list, int column, int32_t digit) const { putDigit(high(list, column), 8, digit); }

  // Eight digits, from a column that 8 divides.
  __device__ void put(int list, int column, const int32_t (&digits)[8]) const {
    const auto word = [&](int first, int shift) {
      uint32_t bytes = 0;
      for (int i = 0; i < 4; i++) bytes |= (static_cast<uint32_t>(digits[first + i]) >> shift & 255) << 8 * i;
      return bytes;
    };
    *at(list, column) = {word(0, 8), word(4, 8), word(0, 0), word(4, 0)};
  }

 private:
  __device__ uint8_t* high(int list, int column) const {
    return reinterpret_cast<uint8_t*>(at(list, column)) + column % 8;
  }
};

// From 1 to kTile consecutive lists. The last one stands in for any that are missing.
struct Tile {
  Lists lists;
  int first, count;

  // This lane's fragment of the first strip. Each later strip's is kWarp further on.
  __device__ const Fragment* own() const {
    return lists.at(first + least(laneIndex() / 4, count - 1), 8 * (laneIndex() % 4));
  }
};

// A panel of int16, as keys and values are kept: each strip's high bytes, and then its low bytes.
struct WidePanel {
  Fragment* data;

  __device__ Fragment high(int strip) const { return __ldg(data + 2 * strip * kWarp + laneIndex()); }
  __device__ Fragment low(int strip) const { return __ldg(data + (2 * strip + 1) * kWarp + laneIndex()); }
  HOST_DEVICE int32_t get(int row, int column) const { return getDigit(byte(row, column), kPanel * kStrip); }
  __device__ void put(int row, int column, int32_t digit) const { putDigit(byte(row, column), kPanel * kStrip, digit); }

 private:
  HOST_DEVICE uint8_t* byte(int row, int column) const {
    return reinterpret_cast<uint8_t*>(data + 2 * (column / kStrip) * kWarp) + byteInPanel(row, column);
  }
};

// One row of a slot.
struct Value {
  int32_t* digits;
  int32_t* exponent;
  int width;
};

struct Slot {
  int32_t *digits, *exponents;
  int width;

  __device__ Value operator[](int row) const {
    return {digits + static_cast<size_t>(row) * width, exponents + row, width};
  }
};

}  // namespace tallystick::cuda
