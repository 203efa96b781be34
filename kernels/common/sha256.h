// The digests of pieces of logits. A Word is a uint32_t, or a vector of them, with one message in each lane.
#pragma once

#include "scalar.h"

#ifdef __CUDACC__
#define DEVICE_INLINE __device__ __forceinline__
#define UNROLL_ALL _Pragma("unroll")
#else
// Always inlined, so that it is compiled for the caller's instruction set.
#define DEVICE_INLINE [[gnu::always_inline]] inline
#define UNROLL_ALL _Pragma("GCC unroll 64")
#endif

namespace tallystick {

constexpr int kPiece = 1024;  // logits in a piece

template <class Word>
class Sha256 {
 public:
  // Hashes `count` words. `read(at, words)` gives the 16 from `at` on, as big-endian; any past the end are ignored.
  template <class Read>
  DEVICE_INLINE Sha256(int count, Read read) {
    constexpr uint32_t kStart[8] = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                                    0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};
    UNROLL_ALL for (int i = 0; i < 8; i++) state[i] = Word{} + kStart[i];
    // The message is followed by a one bit, zeros, and its length in two words.
    const int end = roundUp(count + 3, 16);
    for (int done = 0; done < end; done += 16) {
      Word words[16] = {};
      if (done < count) read(done, words);
      if (done + 16 > count) {
        UNROLL_ALL for (int i = 0; i < 16; i++) {
          const int at = done + i;
          if (at >= count) words[i] = Word{} + (at == count ? 0x80000000u : at == end - 1 ? 32u * count : 0);
        }
      }
      compress(words);
    }
  }

  Word state[8];

 private:
#define TURN(x, count) ((x) >> (count) | (x) << (32 - (count)))
  DEVICE_INLINE void compress(Word (&words)[16]) {
    // FIPS 180-4: the first 32 bits of the fractions of the cube roots of the first 64 primes.
    constexpr uint32_t kRoundConstants[64] = {
        0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
        0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
        0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
        0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
        0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
        0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
        0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
        0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};
    Word a = state[0], b = state[1], c = state[2], d = state[3], e = state[4], f = state[5], g = state[6], h = state[7];
    UNROLL_ALL for (int round = 0; round < 64; round++) {
      Word& word = words[round % 16];
      if (round >= 16) {
        const Word x = words[(round + 1) % 16], y = words[(round + 14) % 16];
        word += (TURN(x, 7) ^ TURN(x, 18) ^ x >> 3) + words[(round + 9) % 16] + (TURN(y, 17) ^ TURN(y, 19) ^ y >> 10);
      }
      const Word first =
          h + kRoundConstants[round] + word + ((e & f) ^ (~e & g)) + (TURN(e, 6) ^ TURN(e, 11) ^ TURN(e, 25));
      const Word second = (TURN(a, 2) ^ TURN(a, 13) ^ TURN(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
      h = g, g = f, f = e, e = d + first, d = c, c = b, b = a, a = first + second;
    }
    state[0] += a, state[1] += b, state[2] += c, state[3] += d, state[4] += e, state[5] += f, state[6] += g,
        state[7] += h;
  }
#undef TURN
};

}  // namespace tallystick
