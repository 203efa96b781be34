// The ways to take inner products: on tensor cores, or a thread at a time in either arithmetic.
#pragma once

#include <ptx.cuh>

#include "../../common/ring.h"
#include "layout.cuh"

namespace tallystick::cuda {

// Adds a strip of a panel times a strip of a tile to the lane's places. The whole warp calls it.
template <bool SignedPanel, bool SignedTile>
__device__ void multiplyStrip(int32_t (&sums)[kPlaces], Fragment panel, uint32_t first, uint32_t last) {
  if (ptx::hasM16n8k32()) return ptx::m16n8k32<SignedPanel, SignedTile>(sums, panel, first, last);
  ptx::m8n8k16<SignedPanel, SignedTile>(sums[0], sums[1], panel.x, first);
  ptx::m8n8k16<SignedPanel, SignedTile>(sums[2], sums[3], panel.y, first);
  ptx::m8n8k16<SignedPanel, SignedTile>(sums[0], sums[1], panel.z, last);
  ptx::m8n8k16<SignedPanel, SignedTile>(sums[2], sums[3], panel.w, last);
}

// One thread's inner product. `add` takes the next strip of both lists, as functions of the column within it.
class DirectSum {
 public:
  template <class A, class B>
  __device__ void add(A a, B b) {
    for (int i = 0; i < kStrip; i++) sum_ += int64_t{a(i)} * b(i);
  }
  __device__ int64_t total() const { return sum_; }

 private:
  int64_t sum_ = 0;
};

// A strip is one polynomial, and is transformed in the thread's registers.
class RingSum {
 public:
  template <class A, class B>
  __device__ void add(A a, B b) {
    int32_t first[kRingSize], involution[kRingSize];
#pragma unroll
    for (int i = 0; i < kRingSize; i++) {
      first[i] = a(i);
      involution[i] = i == 0 ? b(0) : -b(kRingSize - i);
    }
    addUnder<0>(first, involution);
    addUnder<1>(first, involution);
  }

  __device__ int64_t total() const { return garner(constantTerm<0>(), constantTerm<1>()); }

 private:
  static_assert(kStrip == kRingSize && kRingSize == 1 << 5);

  template <int Which>
  __device__ static void transform(const int32_t (&coefficients)[kRingSize], uint32_t (&points)[kRingSize]) {
    constexpr Prime kPrime = kPrimes[Which];
    constexpr Twiddles kTwiddles = kPrime.twiddles();
#pragma unroll
    for (int i = 0; i < kRingSize; i++) points[i] = kPrime.residue(coefficients[i]);
#pragma unroll
    for (int stage = 0; stage < 5; stage++) {
      const int span = kRingSize / 2 >> stage;
#pragma unroll
      for (int pair = 0; pair < kRingSize / 2; pair++) {
        const int run = pair / span, low = 2 * span * run + pair % span;
        kPrime.butterfly(points[low], points[low + span], kTwiddles.powers[(1 << stage) + run]);
      }
    }
  }

  template <int Which>
  __device__ void addUnder(const int32_t (&a)[kRingSize], const int32_t (&b)[kRingSize]) {
    constexpr Prime kPrime = kPrimes[Which];
    uint32_t left[kRingSize], right[kRingSize];
    transform<Which>(a, left);
    transform<Which>(b, right);
#pragma unroll
    for (int i = 0; i < kRingSize; i++) sums_[Which] = kPrime.add(sums_[Which], kPrime.multiply(left[i], right[i]));
  }

  template <int Which>
  __device__ uint32_t constantTerm() const {
    constexpr Prime kPrime = kPrimes[Which];
    constexpr uint32_t kInverseSize = kPrime.inverseSize();
    return kPrime.multiply(sums_[Which], kInverseSize);
  }

  uint32_t sums_[2] = {};
};

// Sets each of the lane's places to dot(its row, its list), where the tile has that list.
template <class T, class Dot>
__device__ void forPlaces(T (&places)[kPlaces], int lists, Dot dot) {
  // One copy of a long `dot` is enough, and constant indices keep the places in registers.
#pragma unroll 1
  for (int place = 0; place < kPlaces; place++) {
    const T result = listOfPlace(place) < lists ? static_cast<T>(dot(rowOfPlace(place), listOfPlace(place))) : 0;
#pragma unroll
    for (int index = 0; index < kPlaces; index++) places[index] = index == place ? result : places[index];
  }
}

}  // namespace tallystick::cuda
