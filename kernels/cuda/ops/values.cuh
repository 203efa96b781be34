// The contract's helpers over lists, for a team. A list comes as a function from index to number, and is computed
// again for each pass, so no intermediate needs memory. `put` takes an index and a digit of the result.
#pragma once

#include "layout.cuh"

namespace tallystick::cuda {

// What `narrow` does to a list, once its largest magnitude is known.
struct Narrowing {
  int n, shift, exponent;

  template <class T>
  __device__ int32_t operator()(T x) const {
    if (shift > 0) return static_cast<int32_t>(narrowRight(x, shift, n));
    return static_cast<int32_t>(x) << -shift;
  }
};

template <class Team, class Get>
__device__ Narrowing measure(int width, Get get, int exponent, int n) {
  decltype(get(0)) all = 0;  // has as many bits as the largest magnitude
  map<Team>(width, get, [&](int, auto x) { all |= magnitude(x); });
  const int size = Team::reduce(bits(all), Most{});
  return {n, size - (n - 1), size == 0 ? kLowestExponent : limit(exponent + size - (n - 1))};
}

template <class Team, class Get, class Put>
__device__ int narrow(int width, Get get, int exponent, int n, Put put) {
  const Narrowing narrowed = measure<Team>(width, get, exponent, n);
  map<Team>(width, get, [&](int i, auto x) { put(i, narrowed(x)); });
  return narrowed.exponent;
}

template <class Team, class Get>
__device__ int divide(int width, Get get, int exponent, Constant reciprocal, int32_t* y) {
  const auto put = [&](int i, int32_t digit) { y[i] = multiplyQ30(digit, reciprocal.digits); };
  return limit(narrow<Team>(width, get, exponent, 32, put) + reciprocal.exponent);
}

struct Digits {
  const int32_t* digits;
  __device__ int32_t operator()(int i) const { return digits[i]; }
};

template <class Team>
__device__ int64_t sumOfSquares(const int32_t* x, int width, Narrowing narrowed) {
  int64_t sum = 0;
  map<Team>(width, Digits{x}, [&](int, int32_t digit) { sum += int64_t{narrowed(digit)} * narrowed(digit); });
  return Team::reduce(sum, Plus{});
}

template <class Team, class Put>
__device__ int fit(const int32_t* x, int width, int exponent, Put put) {
  const Narrowing narrowed = measure<Team>(width, Digits{x}, exponent, 16);
  const int shift = fitShift(sumOfSquares<Team>(x, width, narrowed));
  map<Team>(width, Digits{x}, [&](int i, int32_t digit) { put(i, roundSmall(narrowed(digit), shift)); });
  return limit(narrowed.exponent + shift);
}

// Brings the parts of y, each under its own exponent, under the largest. A block calls it.
__device__ inline int merge(Value y, int part, const int32_t* exponents) {
  int top = kLowestExponent;
  map<Warp>(y.width / part, Digits{exponents}, [&](int, int exponent) { top = most(top, exponent); });
  top = Warp::reduce(top, Most{});
  const auto get = [&](int i) {
    const int shift = top - exponents[i / part];
    return shift == 0 ? y.digits[i] : roundRight(y.digits[i], shift);
  };
  map<Block>(y.width, get, [&](int i, int32_t digit) { y.digits[i] = digit; });
  return top;
}

}  // namespace tallystick::cuda
