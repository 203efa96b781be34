// All work that stays within a row. One kernel does a list of such steps, with a block for each row.
#pragma once

#include "cache.cuh"
#include "matrix.cuh"
#include "values.cuh"

namespace tallystick::cuda {

constexpr int kMostRowSteps = 12;
constexpr int kMostRowThreads = 512;
constexpr int kMostFrequencies = 512;

// Any tensor but a matrix.
struct Table {
  const void* data;
  int count, exponent;

  __device__ const int32_t* numbers() const { return static_cast<const int32_t*>(data); }
};

// For `linear` and `attention`, this is what comes before their own kernels, or after them if `merges` is set.
struct RowStep {
  Op op;
  bool merges;
  int argument;
  Constant constant;
  Slot x, z, y;
  Table table;
  Matrix matrix;
  Cache cache;
  int64_t* inputSums;
};

// A row's exponents of `norm`'s parts or of `attention`'s heads.
struct PartExponents {
  int32_t* data;
  int stride;

  __device__ int32_t* operator[](int row) const { return data + static_cast<size_t>(row) * stride; }
};

struct RowWork {
  Rows rows;
  PartExponents partExponents;
  Fragment* lists;  // for the kernel that follows
  int count;
  RowStep steps[kMostRowSteps];
};

// Two's complement makes this right for signed numbers too. Returns what was there.
__device__ inline uint64_t addAtomically(int64_t* sum, uint64_t term) {
  return atomicAdd(reinterpret_cast<unsigned long long*>(sum), static_cast<unsigned long long>(term));
}

// Each operation writes the digits of y, and returns its exponent.
class RowOperation {
 public:
  __device__ RowOperation(const RowWork& work, const RowStep& step, int row) : work_(work), step_(step), row_(row) {}

  __device__ void run() const {
    if (step_.op == Op::kStore) return store();
    if (step_.op == Op::kAttention && !step_.merges) return fitQueries();
    const int exponent = compute();
    if (Block::rank() == 0) *y().exponent = exponent;
  }

 private:
  __device__ Value x() const { return step_.x[row_]; }
  __device__ Value z() const { return step_.z[row_]; }
  __device__ Value y() const { return step_.y[row_]; }

  __device__ int compute() const {
    switch (step_.op) {
      case Op::kEmbed:
        return embed();
      case Op::kConstant:
        return copy(step_.table.numbers(), step_.table.exponent);
      case Op::kLinear:
        return narrowInput();
      case Op::kSlice:
        return copy(x().digits + step_.argument, *x().exponent);
      case Op::kAdd:
        return add(x(), z());
      case Op::kScale:
        return scale(x());
      case Op::kNorm:
        return norm(x());
      case Op::kRope:
        return rope(x());
      case Op::kGate:
        return gate(x(), z());
      default:
        return merge(y(), step_.cache.shape.headWidth, work_.partExponents[row_]);
    }
  }

  template <class Get>
  __device__ int narrowed(Get get, int exponent, int n) const {
    int32_t* digits = y().digits;
    return narrow<Block>(y().width, get, exponent, n, [&](int i, int32_t digit) { digits[i] = digit; });
  }

  __device__ int copy(const int32_t* from, int exponent) const {
    int32_t* digits = y().digits;
    map<Block>(y().width, Digits{from}, [&](int i, int32_t digit) { digits[i] = digit; });
    return exponent;
  }

  __device__ int embed() const {
    const Matrix& matrix = step_.matrix;
    const int token = work_.rows[row_].token;
    return narrowed([&](int i) { return matrix.weight(token, i); }, matrix.shape.exponent - matrix.shifts[token], 32);
  }

  // An input is below 2^15, so the seal's sums cannot wrap in fewer than 2^48 rows.
  __device__ int narrowInput() const {
    const Lists lists{work_.lists, step_.matrix.strips};
    const auto put = [&](int i, int32_t digit) {
      lists.put(row_, i, digit);
      addAtomically(step_.inputSums + i, int64_t{digit});
    };
    for (int i = x().width + Block::rank(); i < lists.strips * kStrip; i += Block::size()) lists.put(row_, i, 0);
    return limit(narrow<Block>(x().width, Digits{x().digits}, *x().exponent, 16, put) + step_.matrix.shape.exponent);
  }

  __device__ int add(Value a, Value b) const {
    const int common = addExponent(*a.exponent, *b.exponent), aShift = common - *a.exponent,
              bShift = common - *b.exponent;
    return narrowed([&](int i) { return align(a.digits[i], aShift) + align(b.digits[i], bShift); }, common, 32);
  }

  __device__ int scale(Value a) const {
    const Constant factor = step_.constant;
    return narrowed([&](int i) { return int64_t{a.digits[i]} * factor.digits; }, *a.exponent + factor.exponent, 32);
  }

  template <class Team>
  __device__ int normPart(const int32_t* from, int exponent, int32_t* to) const {
    const int part = step_.argument;
    const int32_t* gain = step_.table.numbers();
    const Narrowing short24 = measure<Team>(part, Digits{from}, exponent, 24);
    const Constant inverse =
        inverseRoot(sumOfSquares<Team>(from, part, short24), part, short24.exponent, step_.constant);
    const auto get = [&](int i) { return int64_t{from[i]} * (gain ? gain[i] : 1); };
    return divide<Team>(part, get, exponent + step_.table.exponent, inverse, to);
  }

  __device__ int norm(Value a) const {
    const int part = step_.argument;
    if (part == a.width) return normPart<Block>(a.digits, *a.exponent, y().digits);
    int32_t* exponents = work_.partExponents[row_];
    for (int index = warpIndex(); index < a.width / part; index += warpCount()) {
      const int exponent = normPart<Warp>(a.digits + index * part, *a.exponent, y().digits + index * part);
      if (laneIndex() == 0) exponents[index] = exponent;
    }
    __syncthreads();
    return merge(y(), part, exponents);
  }

  __device__ int rope(Value a) const {
    __shared__ Rotation turns[kMostFrequencies];
    const int count = step_.table.count, position = work_.rows[row_].position;
    const auto* frequencies = static_cast<const uint64_t*>(step_.table.data);
    for (int i = Block::rank(); i < count; i += Block::size()) turns[i] = rotation(position, frequencies[i]);
    __syncthreads();
    const auto get = [&](int i) {
      const int place = i % (2 * count);
      const bool isLow = place < count;
      const Rotation turn = turns[isLow ? place : place - count];
      const int32_t partner = isLow ? -a.digits[i + count] : a.digits[i - count];
      return int64_t{a.digits[i]} * turn.cos + int64_t{partner} * turn.sin;
    };
    return narrowed(get, *a.exponent - 30, 32);
  }

  __device__ int gate(Value a, Value b) const {
    const int exponent = *a.exponent;
    const auto get = [&](int i) {
      const int32_t digit = a.digits[i];
      return int64_t{multiplyQ24(digit, curveAt(step_.table.numbers(), curvePlace(digit, exponent)))} * b.digits[i];
    };
    return narrowed(get, exponent + *b.exponent, 16);
  }

  // A warp takes the key or the value of a head.
  __device__ void store() const {
    const int width = step_.cache.shape.headWidth, position = work_.rows[row_].position, j = position % kBlock;
    for (int item = warpIndex(); item < 2 * step_.cache.shape.heads; item += warpCount()) {
      const int head = item / 2;
      const HeadPage page = step_.cache.at(work_.rows, row_, position / kBlock, head);
      const auto putKey = [&](int i, int32_t digit) { page.keys(j / kPanel).put(j % kPanel, i, digit); };
      const auto putValue = [&](int i, int32_t digit) { page.values(i / kPanel).put(i % kPanel, j, digit); };
      const bool isKey = item % 2 == 0;
      const int exponent = isKey ? fit<Warp>(x().digits + head * width, width, *x().exponent, putKey)
                                 : narrow<Warp>(width, Digits{z().digits + head * width}, *z().exponent, 16, putValue);
      PositionExponents& kept = page.exponents()[j];
      if (laneIndex() == 0) (isKey ? kept.key : kept.value) = static_cast<int16_t>(exponent);
    }
  }

  __device__ void fitQueries() const {
    const int width = step_.cache.shape.headWidth, heads = x().width / width;
    const Lists queries{work_.lists, HeadPage::keyStrips(width)};
    for (int head = warpIndex(); head < heads; head += warpCount()) {
      const int list = listOfQuery(row_, head, work_.rows.count, heads / step_.cache.shape.heads);
      const auto put = [&](int i, int32_t digit) { queries.put(list, i, digit); };
      const int exponent = fit<Warp>(x().digits + head * width, width, *x().exponent, put);
      if (laneIndex() == 0) work_.partExponents[row_][head] = exponent;
    }
  }

  const RowWork& work_;
  const RowStep& step_;
  const int row_;
};

__global__ void __launch_bounds__(kMostRowThreads) rowwise(const __grid_constant__ RowWork work) {
  for (int index = 0; index < work.count; index++) {
    if (index > 0) __syncthreads();
    RowOperation(work, work.steps[index], static_cast<int>(blockIdx.x)).run();
  }
}

}  // namespace tallystick::cuda
