// The contract's helpers over lists, as plain loops that the compiler vectorises for each instruction set.
#pragma once

// One row of a slot.
struct Value {
  int32_t* digits;
  int32_t& exponent;
  int width;
};

// Writes the digits to y, which may be x, and returns the exponent.
template <class In, class Out>
int narrow(const In* x, int width, int exponent, int n, Out* y) {
  In all = 0;  // has as many bits as the largest magnitude
  for (int i = 0; i < width; i++) all |= magnitude(x[i]);
  const int shift = bits(all) - (n - 1);
  if (shift > 0) {
    for (int i = 0; i < width; i++) y[i] = static_cast<Out>(narrowRight(x[i], shift, n));
  } else {
    for (int i = 0; i < width; i++) y[i] = static_cast<Out>(static_cast<int32_t>(x[i]) << -shift);
  }
  return all == 0 ? kLowestExponent : limit(exponent + shift);
}

inline int divide(const int64_t* x, int width, int exponent, Constant reciprocal, int32_t* y) {
  const int narrowed = narrow(x, width, exponent, 32, y);
  for (int i = 0; i < width; i++) y[i] = multiplyQ30(y[i], reciprocal.digits);
  return limit(narrowed + reciprocal.exponent);
}

// Brings the parts of y, each under its own exponent, under the largest.
inline void merge(Value y, int part, const int32_t* exponents) {
  const int parts = y.width / part;
  y.exponent = *std::max_element(exponents, exponents + parts);
  for (int index = 0; index < parts; index++) {
    const int shift = y.exponent - exponents[index];
    int32_t* digits = y.digits + index * part;
    if (shift == 0) continue;
    for (int i = 0; i < part; i++) digits[i] = roundRight(digits[i], shift);
  }
}

template <class T>
int64_t sumOfSquares(const T* x, int width) {
  int64_t sum = 0;
  for (int i = 0; i < width; i++) sum += int64_t{x[i]} * x[i];
  return sum;
}

inline int fit(const int32_t* x, int width, int exponent, int16_t* y) {
  const int narrowed = narrow(x, width, exponent, 16, y);
  const int shift = fitShift(sumOfSquares(y, width));
  for (int i = 0; i < width; i++) y[i] = static_cast<int16_t>(roundSmall<int32_t>(y[i], shift));
  return limit(narrowed + shift);
}
