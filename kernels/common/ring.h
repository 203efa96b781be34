// Scalar maths of the ring Z_q[X]/(X^N + 1), shared by every native back end.
#pragma once

#include "scalar.h"

namespace tallystick {

// A short transform costs 2.5 butterflies a coefficient, and the pointwise products cost the same at any N.
constexpr int kRingSize = 32;

struct Twiddles {
  uint32_t powers[kRingSize];
};

struct Prime {
  uint32_t q, barrett, rootOf1024;

  // For a < 2^60. The estimate of a / q is at most 2 short, so the remainder is below 3q < 2^32.
  HOST_DEVICE constexpr uint32_t reduce(uint64_t a) const {
    const auto estimate = static_cast<uint32_t>((uint64_t{static_cast<uint32_t>(a >> 29)} * barrett) >> 31);
    return reduceOnce(reduceOnce(static_cast<uint32_t>(a) - estimate * q));
  }
  // a - q wraps to a large number exactly when a < q.
  HOST_DEVICE constexpr uint32_t reduceOnce(uint32_t a) const { return least(a, a - q); }
  // Congruent to any 64-bit a, and below 2^48.
  HOST_DEVICE constexpr uint64_t fold(uint64_t a) const {
    return (a >> 32) * ((uint64_t{1} << 32) % q) + (a & 0xFFFFFFFF);
  }

  // For |a| < q.
  HOST_DEVICE constexpr uint32_t residue(int32_t a) const { return reduceOnce(static_cast<uint32_t>(a) + q); }
  HOST_DEVICE constexpr uint32_t add(uint32_t a, uint32_t b) const { return reduceOnce(a + b); }
  HOST_DEVICE constexpr uint32_t subtract(uint32_t a, uint32_t b) const { return reduceOnce(a + q - b); }
  HOST_DEVICE constexpr uint32_t multiply(uint32_t a, uint32_t b) const { return reduce(uint64_t{a} * b); }

  HOST_DEVICE constexpr void butterfly(uint32_t& low, uint32_t& high, uint32_t twiddle) const {
    const uint32_t turned = multiply(high, twiddle);
    high = subtract(low, turned);
    low = add(low, turned);
  }

  HOST_DEVICE constexpr uint32_t raise(uint32_t base, uint32_t exponent) const {
    uint32_t result = 1;
    for (; exponent != 0; exponent >>= 1, base = multiply(base, base)) {
      if (exponent & 1) result = multiply(result, base);
    }
    return result;
  }

  HOST_DEVICE constexpr uint32_t inverseSize() const { return raise(kRingSize, q - 2); }

  // Powers of a root of order 2N, with their indices' bits reversed: the order in which the butterflies use them.
  HOST_DEVICE constexpr Twiddles twiddles() const {
    Twiddles table{};
    for (int index = 0; index < kRingSize; index++) {
      uint32_t reversed = 0;
      for (int bit = 1; bit < kRingSize; bit *= 2) reversed = 2 * reversed + ((index & bit) != 0);
      table.powers[index] = raise(rootOf1024, reversed * (512 / kRingSize));
    }
    return table;
  }
};

constexpr Prime kPrimes[2] = {{1073738753, 1073744895, 234792977}, {1073732609, 1073751039, 404638277}};

// The centred integer with these residues.
HOST_DEVICE constexpr int64_t garner(uint32_t first, uint32_t second) {
  constexpr Prime kFirst = kPrimes[0], kSecond = kPrimes[1];
  constexpr int64_t kModulus = int64_t{kFirst.q} * kSecond.q;
  const uint32_t steps = kSecond.multiply(kSecond.subtract(second, kSecond.reduceOnce(first)), 894602413);
  const int64_t value = first + int64_t{kFirst.q} * steps;
  return value > kModulus / 2 ? value - kModulus : value;
}

}  // namespace tallystick
