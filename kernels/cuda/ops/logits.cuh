// `logits`, and what the host needs of them: the digests of their pieces, and the best token.
#pragma once

#include "../../common/sha256.h"
#include "layout.cuh"

namespace tallystick::cuda {

HOST_DEVICE inline int piecesOf(const Slot& slot) { return divideUp(slot.width, kPiece); }

struct LogitsWork {
  Slot x, y;
  const int32_t* curve;  // null without a cap
  int32_t factor;
};

// A block takes a piece, since a vocabulary is too wide for one block and needs no reduction.
__global__ void logits(const __grid_constant__ LogitsWork work) {
  const int row = static_cast<int>(blockIdx.x / piecesOf(work.x));
  const int start = static_cast<int>(blockIdx.x % piecesOf(work.x)) * kPiece;
  const Value x = work.x[row], y = work.y[row];
  const int exponent = *x.exponent;
  const auto get = [&](int i) {
    const int32_t digit = x.digits[start + i];
    if (work.curve) return multiplyQ24(curveAt(work.curve, curvePlace(digit, exponent)), work.factor);
    return static_cast<int32_t>(roundSaturating(digit, -(exponent + 16), 32));
  };
  map<Block>(least(kPiece, x.width - start), get, [&](int i, int32_t digit) { y.digits[start + i] = digit; });
  if (start == 0 && Block::rank() == 0) *y.exponent = -16;
}

struct DigestWork {
  Slot slot;
  int rows;
  uint32_t* digests;
};

__device__ inline uint32_t swapBytes(uint32_t word) { return __byte_perm(word, 0, 0x0123); }

// A thread takes a piece.
__global__ void digestPieces(const __grid_constant__ DigestWork work) {
  const int pieces = piecesOf(work.slot), index = static_cast<int>(blockIdx.x) * Block::size() + Block::rank();
  if (index >= work.rows * pieces) return;
  const int start = index % pieces * kPiece, count = least(kPiece, work.slot.width - start);
  const int32_t* digits = work.slot[index / pieces].digits + start;
  const Sha256<uint32_t> hash(count, [&](int at, uint32_t (&words)[16]) {
    UNROLL_ALL for (int i = 0; i < 16; i++) words[i] = at + i < count ? swapBytes(digits[at + i]) : 0;
  });
  for (int i = 0; i < 8; i++) work.digests[8 * index + i] = swapBytes(hash.state[i]);
}

struct BestWork {
  Slot slot;
  int32_t* tokens;
};

// A block takes a row. A token's rank has its logit above its inverted id, so that the lowest id wins a tie.
__global__ void findBest(const __grid_constant__ BestWork work) {
  const int32_t* logits = work.slot[static_cast<int>(blockIdx.x)].digits;
  const auto rankOf = [&](int i) {
    return uint64_t{static_cast<uint32_t>(logits[i]) ^ 0x80000000} << 32 | ~static_cast<uint32_t>(i);
  };
  uint64_t best = 0;
  map<Block>(work.slot.width, rankOf, [&](int, uint64_t rank) { best = most(best, rank); });
  best = Block::reduce(best, Most{});
  if (Block::rank() == 0) work.tokens[blockIdx.x] = static_cast<int32_t>(~best);
}

}  // namespace tallystick::cuda
