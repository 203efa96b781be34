// The contract's scalar maths, shared by every native back end. Names and bounds follow CONTRACTS.md.
#pragma once

#include <bit>
#include <cstdint>

#ifdef __CUDACC__
#define HOST_DEVICE __host__ __device__
#else
#define HOST_DEVICE
#endif

namespace tallystick {

constexpr int kLowestExponent = -1024;
constexpr int kHighestExponent = 1023;
constexpr int kBlock = 64;   // positions in a block of attention, and in a KV page
constexpr int kChunk = 256;  // positions in a chunk of attention

struct Constant {
  int32_t digits;
  int exponent;
};

// By value, unlike std::min and std::clamp, so that loops over them vectorise.
template <class T>
HOST_DEVICE constexpr T least(T a, T b) {
  return a < b ? a : b;
}

template <class T>
HOST_DEVICE constexpr T most(T a, T b) {
  return a > b ? a : b;
}

template <class T>
HOST_DEVICE constexpr T clamp(T a, T low, T high) {
  return least(most(a, low), high);
}

template <class T>
HOST_DEVICE constexpr T magnitude(T a) {
  return a < 0 ? -a : a;
}

template <class T>
HOST_DEVICE constexpr T divideUp(T count, T unit) {
  return (count + unit - 1) / unit;
}

template <class T>
HOST_DEVICE constexpr T roundUp(T count, T unit) {
  return divideUp(count, unit) * unit;
}

HOST_DEVICE constexpr int bits(uint64_t a) {
#ifdef __CUDA_ARCH__
  return 64 - __clzll(static_cast<long long>(a));
#else
  return static_cast<int>(std::bit_width(a));
#endif
}

HOST_DEVICE constexpr int firstVisible(int position, int window) { return most(0, position - window + 1); }

HOST_DEVICE constexpr int limit(int exponent) { return clamp(exponent, kLowestExponent, kHighestExponent); }

template <class T>
HOST_DEVICE constexpr T saturate(T a, int n) {
  const T top = static_cast<T>((uint64_t{1} << (n - 1)) - 1);
  return clamp<T>(a, -top, top);
}

// round(a, n) for 0 <= n < the width of T, where adding the half cannot overflow.
template <class T>
HOST_DEVICE constexpr T roundSmall(T a, int n) {
  return (a + ((T{1} << n) >> 1)) >> n;
}

// round(a, n) for any a and any n >= 1. Past the word's width the two terms cancel, as the contract wants.
template <class T>
HOST_DEVICE constexpr T roundRight(T a, int n) {
  constexpr int kLast = 8 * sizeof(T) - 1;
  return (a >> least(n, kLast)) + ((a >> least(n - 1, kLast)) & 1);
}

// round(a, n) for any n, exact where its magnitude is below 2^within, and at least that large elsewhere.
template <class T>
HOST_DEVICE constexpr T roundWithin(T a, int n, int within) {
  if (n > 0) return roundRight(a, n);
  const int left = least(-n, within);
  const T top = T{1} << (within - left);
  return clamp<T>(a, -top, top) << left;
}

// A digit of narrow(., ., n), for shift > 0. a / 2^(shift - 1) has n bits, and n < 32 if T is 32 bits wide, so adding 1
// cannot overflow.
template <class T>
HOST_DEVICE constexpr T narrowRight(T a, int shift, int n) {
  return saturate<T>(((a >> (shift - 1)) + 1) >> 1, n);
}

// narrow([a], exponent, 32) for a >= 0.
HOST_DEVICE constexpr Constant narrowScalar(int64_t a, int exponent) {
  if (a == 0) return {0, kLowestExponent};
  const int shift = bits(a) - 31;
  return {static_cast<int32_t>(saturate(roundWithin(a, shift, 31), 32)), limit(exponent + shift)};
}

// What `divide` multiplies by, before round(., 30), and what it adds to the exponent.
HOST_DEVICE constexpr Constant reciprocal(int64_t divisor, int exponent) {
  const Constant narrowed = narrowScalar(divisor, exponent);
  return {static_cast<int32_t>((int64_t{1} << 60) / narrowed.digits), -narrowed.exponent - 30};
}

// `add` lines both terms up under this exponent, which leaves each below 2^61.
HOST_DEVICE constexpr int addExponent(int e, int f) { return most(e, f) - 30; }

HOST_DEVICE constexpr int64_t align(int32_t digit, int shift) {
  return shift > 0 ? int64_t{roundRight(digit, shift)} : int64_t{digit} << -shift;
}

// The floor of the square root of a < 2^62.
HOST_DEVICE constexpr int64_t squareRoot(int64_t a) {
  int64_t root = 0;
  for (int64_t bit = int64_t{1} << 30; bit != 0; bit >>= 1) {
    if ((root + bit) * (root + bit) <= a) root += bit;
  }
  return root;
}

// The reciprocal of `norm`'s root, from the sum of squares of a part's 24-bit copy under `exponent`.
HOST_DEVICE constexpr Constant inverseRoot(int64_t squares, int part, int exponent, Constant epsilon) {
  const Constant mean = narrowScalar(squares / part, 2 * exponent);
  const int common = addExponent(mean.exponent, epsilon.exponent);
  const int64_t sum = align(mean.digits, common - mean.exponent) + align(epsilon.digits, common - epsilon.exponent);
  const Constant variance = narrowScalar(sum, common);
  const int k = 30 + (variance.exponent & 1);
  return reciprocal(squareRoot(int64_t{variance.digits} << k), (variance.exponent - k) / 2);
}

// `fit`'s further shift, from the sum of squares of a 16-bit head.
HOST_DEVICE constexpr int fitShift(int64_t squares) {
  int shift = 0;
  while (squares > ((int64_t{1} << 31) - (1 << 22)) << (2 * shift)) shift++;
  return shift;
}

HOST_DEVICE constexpr int32_t multiplyQ30(int32_t a, int32_t b) {
  return static_cast<int32_t>(roundSmall(int64_t{a} * b, 30));
}

HOST_DEVICE constexpr int32_t multiplyQ24(int32_t a, int32_t b) {
  return static_cast<int32_t>(roundSmall(int64_t{a} * b, 24));
}

HOST_DEVICE constexpr int32_t sine(int32_t t) {
  const int32_t u = multiplyQ30(t, t);
  int32_t p = 61 + multiplyQ30(-1, u);
  p = -3864 + multiplyQ30(p, u);
  p = 172272 + multiplyQ30(p, u);
  p = -5026995 + multiplyQ30(p, u);
  p = 85569306 + multiplyQ30(p, u);
  p = -693598668 + multiplyQ30(p, u);
  p = 1686629713 + multiplyQ30(p, u);
  return least(multiplyQ30(p, t), 1 << 30);
}

struct Rotation {
  int32_t cos, sin;
};

HOST_DEVICE constexpr Rotation rotation(int position, uint64_t frequency) {
  const auto angle = static_cast<uint32_t>((static_cast<uint64_t>(position) * frequency) >> 32);
  const auto t = static_cast<int32_t>(angle & ((1 << 30) - 1));
  const bool odd = angle & (1u << 30), opposite = angle & (1u << 31);
  const int32_t s = sine(t), c = sine((1 << 30) - t);
  const int32_t cos = odd ? -s : c, sin = odd ? c : s;
  return {opposite ? -cos : cos, opposite ? -sin : sin};
}

// Where a digit falls on a curve, in Q18 from its first point: 0 to 2^23 - 1.
HOST_DEVICE constexpr int32_t curvePlace(int32_t digit, int exponent) {
  return clamp(roundWithin(digit, -(exponent + 18), 22), -(1 << 22), (1 << 22) - 1) + (1 << 22);
}

// Neighbouring points differ by less than 2^19, so the product fits 32 bits.
HOST_DEVICE constexpr int32_t between(int32_t low, int32_t high, int32_t place) {
  return low + roundSmall((high - low) * (place & 4095), 12);
}

HOST_DEVICE constexpr int32_t curveAt(const int32_t* points, int32_t place) {
  return between(points[place >> 12], points[(place >> 12) + 1], place);
}

// round(a * b, 15), in the form that compilers turn into one instruction.
HOST_DEVICE constexpr int16_t multiplyQ15(int16_t a, int16_t b) {
  return static_cast<int16_t>(((a * b >> 14) + 1) >> 1);
}

// 2^(fraction / 4096) in Q15, less its leading 2^15. Every term is below 2^15.
HOST_DEVICE constexpr int16_t powerTail(int16_t fraction) {
  const auto t = static_cast<int16_t>(fraction * 8);
  const auto p = static_cast<int16_t>(7412 + multiplyQ15(2567, t));
  return multiplyQ15(static_cast<int16_t>(22789 + multiplyQ15(p, t)), t);
}

HOST_DEVICE constexpr int32_t power(int32_t fraction) { return 32768 + powerTail(static_cast<int16_t>(fraction)); }

// saturate(round(a, shift), n), as scores and logits need it.
HOST_DEVICE constexpr int64_t roundSaturating(int64_t a, int shift, int n) {
  return saturate(roundWithin(a, shift, n - 1), n);
}

// round(weight, shift) for a weight of attention, which is below 2^24, so any shift from 25 up gives 0.
template <class Shift>
HOST_DEVICE constexpr int32_t lower(int32_t weight, Shift shift) {
  return (((2 * weight) >> static_cast<int>(least<Shift>(shift, 25))) + 1) >> 1;
}

// A block's weights are rounded so that they sum to about 2^15.
HOST_DEVICE constexpr int blockShift(int32_t sum) { return most(0, bits(sum) - 15); }
HOST_DEVICE constexpr int32_t blockWeight(int32_t weight, int shift) { return least(roundSmall(weight, shift), 32767); }

// Attention's `fold`. Every sum is below 2^60, so a shift of 62 gives 0, as any larger one would.
struct Fold {
  int64_t exponent;
  int shift, addedShift;

  HOST_DEVICE static constexpr Fold of(int64_t held, int64_t added) {
    const int64_t top = most(held, added);
    return {top, static_cast<int>(least<int64_t>(top - held, 62)), static_cast<int>(least<int64_t>(top - added, 62))};
  }
  HOST_DEVICE constexpr int64_t operator()(int64_t held, int64_t added) const {
    return roundSmall(held, shift) + roundSmall(added, addedShift);
  }
};

// A denominator of attention, and the exponents of both sums.
struct Scales {
  int64_t numeratorExponent, denominatorExponent, denominator;

  // Folds in a later chunk's, and returns how the numerators fold.
  HOST_DEVICE constexpr Fold fold(const Scales& added) {
    const Fold above = Fold::of(numeratorExponent, added.numeratorExponent);
    const Fold below = Fold::of(denominatorExponent, added.denominatorExponent);
    *this = {above.exponent, below.exponent, below(denominator, added.denominator)};
    return above;
  }
  HOST_DEVICE constexpr int exponent() const { return static_cast<int>(numeratorExponent - denominatorExponent); }
};

// Folding a chunk into these gives that chunk's.
HOST_DEVICE constexpr Scales noScales() { return {-(int64_t{1} << 60), -(int64_t{1} << 60), 0}; }

// A 128-bit sum for the seal. Terms are below 2^63, so it cannot wrap in fewer than 2^64 additions.
struct WideSum {
  uint64_t low = 0;
  int64_t high = 0;

  HOST_DEVICE constexpr void add(WideSum other) {
    low += other.low;
    high += other.high + (low < other.low);
  }
  HOST_DEVICE constexpr void add(int64_t term) { add(WideSum{static_cast<uint64_t>(term), term >> 63}); }
};

}  // namespace tallystick
