// The rows of a batch, and the KV pages that they use.
#pragma once

#include "layout.cuh"

namespace tallystick::cuda {

// A run is neighbouring rows of one sequence.
struct alignas(16) Row {
  int32_t token, position, runStart, runEnd;
};

struct Rows {
  const Row* rows;
  int count, pools;
  const int32_t* tables;    // as a Batch's, but into the list below, and perhaps negative behind a window
  std::byte* const* pages;  // null where no row of the run can see

  __device__ Row operator[](int row) const { return rows[row]; }
  __device__ std::byte* page(int row, int pool, int block) const { return pages[tables[row * pools + pool] + block]; }
};

struct alignas(4) PositionExponents {
  int16_t key, value;
};

// One head's part of a page. Its keys are a matrix with a row for each position, and its values have a column for each.
struct HeadPage {
  Fragment* data;
  int width;

  HOST_DEVICE static int keyStrips(int width) { return divideUp(width, kStrip); }
  HOST_DEVICE static int valuePanels(int width) { return divideUp(width, kPanel); }
  HOST_DEVICE static size_t bytes(int width) {
    return (keyFragments(width) + valueFragments(width)) * sizeof(Fragment) + kBlock * sizeof(PositionExponents);
  }

  HOST_DEVICE WidePanel keys(int panel) const { return {data + panel * keyStrips(width) * 2 * kWarp}; }
  HOST_DEVICE WidePanel values(int panel) const {
    return {data + keyFragments(width) + panel * (kBlock / kStrip) * 2 * kWarp};
  }
  HOST_DEVICE PositionExponents* exponents() const {
    return reinterpret_cast<PositionExponents*>(data + keyFragments(width) + valueFragments(width));
  }

 private:
  HOST_DEVICE static int keyFragments(int width) { return kBlock / kPanel * keyStrips(width) * 2 * kWarp; }
  HOST_DEVICE static int valueFragments(int width) { return valuePanels(width) * (kBlock / kStrip) * 2 * kWarp; }
};

// A page is one allocation, which holds every cache of its pool. So a new page costs one call, not one a layer.
struct Cache {
  CacheShape shape;
  size_t offset;

  __device__ HeadPage at(const Rows& rows, int row, int block, int head) const {
    std::byte* data = rows.page(row, shape.pool, block) + offset + head * HeadPage::bytes(shape.headWidth);
    return {reinterpret_cast<Fragment*>(data), shape.headWidth};
  }
};

// The positions that a row attends to.
struct Visible {
  int first, last;

  HOST_DEVICE static Visible from(int position, int window) { return {firstVisible(position, window), position}; }
  HOST_DEVICE bool meets(int start, int count) const { return first < start + count && last >= start; }
};

// Query heads that read one cached head are neighbours, row by row, so that they can share a tile.
HOST_DEVICE inline int listOfQuery(int row, int head, int rows, int sharing) {
  return (head / sharing * rows + row) * sharing + head % sharing;
}

}  // namespace tallystick::cuda
