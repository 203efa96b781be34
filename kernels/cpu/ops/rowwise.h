// The operations that read and write one row. `wide` and `spare` each have room for the widest value.
#pragma once

#include "values.h"

namespace rowwise {

inline void copy(const int32_t* digits, int exponent, Value y) {
  std::memcpy(y.digits, digits, sizeof(int32_t) * y.width);
  y.exponent = exponent;
}

inline void add(Value x, Value z, Value y, int64_t* wide) {
  const int common = addExponent(x.exponent, z.exponent), xShift = common - x.exponent, zShift = common - z.exponent;
  for (int i = 0; i < y.width; i++) wide[i] = align(x.digits[i], xShift) + align(z.digits[i], zShift);
  y.exponent = narrow(wide, y.width, common, 32, y.digits);
}

inline void scale(Value x, Constant factor, Value y, int64_t* wide) {
  for (int i = 0; i < y.width; i++) wide[i] = int64_t{x.digits[i]} * factor.digits;
  y.exponent = narrow(wide, y.width, x.exponent + factor.exponent, 32, y.digits);
}

// `gain` may be null, with an exponent of 0.
inline void norm(Value x, int part, Constant epsilon, const int32_t* gain, int gainExponent, Value y, int64_t* wide,
                 int32_t* spare) {
  for (int start = 0; start < y.width; start += part) {
    const int32_t* from = x.digits + start;
    int32_t* to = y.digits + start;
    const int copyExponent = narrow(from, part, x.exponent, 24, to);
    const Constant inverse = inverseRoot(sumOfSquares(to, part), part, copyExponent, epsilon);
    for (int i = 0; i < part; i++) wide[i] = int64_t{from[i]} * (gain ? gain[i] : 1);
    spare[start / part] = divide(wide, part, x.exponent + gainExponent, inverse, to);
  }
  merge(y, part, spare);
}

inline void rope(Value x, int position, const uint64_t* frequencies, int count, Value y, int64_t* wide,
                 int32_t* spare) {
  int32_t *cos = spare, *sin = spare + count;
  for (int i = 0; i < count; i++) {
    const Rotation turn = rotation(position, frequencies[i]);
    cos[i] = turn.cos;
    sin[i] = turn.sin;
  }
  for (int head = 0; head < y.width; head += 2 * count) {
    const int32_t *low = x.digits + head, *high = low + count;
    for (int i = 0; i < count; i++) {
      wide[head + i] = int64_t{low[i]} * cos[i] - int64_t{high[i]} * sin[i];
      wide[head + count + i] = int64_t{low[i]} * sin[i] + int64_t{high[i]} * cos[i];
    }
  }
  y.exponent = narrow(wide, y.width, x.exponent - 30, 32, y.digits);
}

// y[i] = curve(x[i], e). Each pair of neighbouring points is fetched by one plain load, which beats a gather.
inline void curve(Value x, const int32_t* __restrict points, int32_t* __restrict y, int64_t* __restrict pairs) {
  const int exponent = x.exponent;
  for (int i = 0; i < x.width; i++) y[i] = curvePlace(x.digits[i], exponent);
  UNROLL(8) for (int i = 0; i < x.width; i++) std::memcpy(pairs + i, points + (y[i] >> 12), sizeof *pairs);
  for (int i = 0; i < x.width; i++)
    y[i] = between(static_cast<int32_t>(pairs[i]), static_cast<int32_t>(pairs[i] >> 32), y[i]);
}

inline void gate(Value x, Value z, const int32_t* points, Value y, int64_t* wide) {
  curve(x, points, y.digits, wide);
  for (int i = 0; i < y.width; i++) wide[i] = int64_t{multiplyQ24(x.digits[i], y.digits[i])} * z.digits[i];
  y.exponent = narrow(wide, y.width, x.exponent + z.exponent, 16, y.digits);
}

// `points` is null without a cap.
inline void logits(Value x, const int32_t* points, int32_t factor, Value y, int64_t* wide) {
  const int shift = -(x.exponent + 16);
  if (points) {
    curve(x, points, y.digits, wide);
    for (int i = 0; i < y.width; i++) y.digits[i] = multiplyQ24(y.digits[i], factor);
  } else if (shift > 0) {
    for (int i = 0; i < y.width; i++) y.digits[i] = roundRight(x.digits[i], shift);
  } else {
    for (int i = 0; i < y.width; i++) y.digits[i] = static_cast<int32_t>(roundSaturating(x.digits[i], shift, 32));
  }
  y.exponent = -16;
}

}  // namespace rowwise
