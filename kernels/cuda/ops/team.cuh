// A team is the threads that work on one list together: a warp or a block. All its members make the same calls.
#pragma once

#include <cuda_runtime.h>

#include <cstring>

#include "../../common/scalar.h"

namespace tallystick::cuda {

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = 0xFFFFFFFF;

struct Plus {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
  __device__ WideSum operator()(WideSum a, WideSum b) const {
    a.add(b);
    return a;
  }
};

struct Most {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return most(a, b);
  }
};

struct Either {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a | b;
  }
};

__device__ inline int laneIndex() { return static_cast<int>(threadIdx.x % kWarp); }
__device__ inline int warpIndex() { return static_cast<int>(threadIdx.x / kWarp); }
__device__ inline int warpCount() { return static_cast<int>(blockDim.x / kWarp); }

struct Warp {
  __device__ static int rank() { return laneIndex(); }
  __device__ static int size() { return kWarp; }

  // Each lane gets the result for its aligned run of `Lanes` lanes.
  template <int Lanes = kWarp, class T, class Combine>
  __device__ static T reduce(T value, Combine combine) {
#pragma unroll
    for (int distance = Lanes / 2; distance > 0; distance /= 2) value = combine(value, exchange(value, distance));
    return value;
  }

 private:
  template <class T>
  __device__ static T exchange(T value, int distance) {
    return __shfl_xor_sync(kAllLanes, value, distance);
  }
  __device__ static WideSum exchange(WideSum value, int distance) {
    return {exchange(value.low, distance), exchange(value.high, distance)};
  }
};

struct Block {
  __device__ static int rank() { return static_cast<int>(threadIdx.x); }
  __device__ static int size() { return static_cast<int>(blockDim.x); }

  template <class T, class Combine>
  __device__ static T reduce(T value, Combine combine) {
    __shared__ T ofWarps[kWarp];
    value = Warp::reduce(value, combine);
    if (laneIndex() == 0) ofWarps[warpIndex()] = value;
    __syncthreads();
    value = ofWarps[0];
    for (int warp = 1; warp < warpCount(); warp++) value = combine(value, ofWarps[warp]);
    __syncthreads();
    return value;
  }
};

// Calls put(i, get(i)) for this member's share of 0 to count - 1. A member always has the same share. Gets come
// four at a time, since the compiler cannot know that a put leaves the next load alone.
template <class Team, class Get, class Put>
__device__ void map(int count, Get get, Put put) {
  constexpr int kAhead = 4;
  for (int start = Team::rank(); start < count; start += kAhead * Team::size()) {
    decltype(get(0)) items[kAhead] = {};
#pragma unroll
    for (int k = 0; k < kAhead; k++) {
      if (const int i = start + k * Team::size(); i < count) items[k] = get(i);
    }
#pragma unroll
    for (int k = 0; k < kAhead; k++) {
      if (const int i = start + k * Team::size(); i < count) put(i, items[k]);
    }
  }
}

}  // namespace tallystick::cuda
