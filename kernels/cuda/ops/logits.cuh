// `logits`, and the digests of their pieces. A vocabulary is too wide for one block, and needs no reduction.
#pragma once

#include "layout.cuh"

namespace tallystick::cuda {

constexpr int kPiece = 1024;  // logits in a piece

HOST_DEVICE inline int piecesOf(const Slot& slot) { return divideUp(slot.width, kPiece); }

struct LogitsWork {
  Slot x, y;
  const int32_t* curve;  // null without a cap
  int32_t factor;
};

// A block takes a piece.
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

// FIPS 180-4: the first 32 bits of the fractions of the cube roots of the first 64 primes.
__constant__ const uint32_t kRoundConstants[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};

class Sha256 {
 public:
  __device__ void compress(uint32_t (&words)[16]) {
    uint32_t a = state_[0], b = state_[1], c = state_[2], d = state_[3], e = state_[4], f = state_[5], g = state_[6],
             h = state_[7];
#pragma unroll
    for (int round = 0; round < 64; round++) {
      uint32_t& word = words[round % 16];
      if (round >= 16) {
        const uint32_t x = words[(round + 1) % 16], y = words[(round + 14) % 16];
        word += (turn(x, 7) ^ turn(x, 18) ^ x >> 3) + words[(round + 9) % 16] + (turn(y, 17) ^ turn(y, 19) ^ y >> 10);
      }
      const uint32_t first =
          h + (turn(e, 6) ^ turn(e, 11) ^ turn(e, 25)) + ((e & f) ^ (~e & g)) + kRoundConstants[round] + word;
      const uint32_t second = (turn(a, 2) ^ turn(a, 13) ^ turn(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
      h = g, g = f, f = e, e = d + first, d = c, c = b, b = a, a = first + second;
    }
    const uint32_t added[8] = {a, b, c, d, e, f, g, h};
    for (int i = 0; i < 8; i++) state_[i] += added[i];
  }

  __device__ uint32_t operator[](int i) const { return state_[i]; }

 private:
  __device__ static uint32_t turn(uint32_t x, int count) { return x >> count | x << (32 - count); }

  uint32_t state_[8] = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};
};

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
  // The message is followed by a one bit, zeros, and its length in two words.
  const int end = roundUp(count + 3, 16);
  Sha256 hash;
  for (int done = 0; done < end; done += 16) {
    uint32_t words[16];
#pragma unroll
    for (int i = 0; i < 16; i++) {
      const int at = done + i;
      words[i] = at < count ? swapBytes(digits[at]) : at == count ? 0x80000000u : at == end - 1 ? 32u * count : 0;
    }
    hash.compress(words);
  }
  for (int i = 0; i < 8; i++) work.digests[8 * index + i] = swapBytes(hash[i]);
}

}  // namespace tallystick::cuda
