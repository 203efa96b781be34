#include "instructions.h"

#include <vector>

namespace emulator {

bool hasM16n8k32;

namespace {

// A layout in CUTLASS's terms: each mode has a size and a stride, and the first varies fastest.
struct Mode {
  int size, stride;
};

// For each lane and then each of its elements, the element's column-major index in its matrix.
std::vector<int> layout(std::vector<Mode> ofLanes, std::vector<Mode> ofElements) {
  std::vector<int> indices{0};
  ofElements.insert(ofElements.end(), ofLanes.begin(), ofLanes.end());
  for (const auto [size, stride] : ofElements) {
    const std::vector<int> inner = indices;
    for (int step = 1; step < size; step++) {
      for (const int index : inner) indices.push_back(index + step * stride);
    }
  }
  return indices;
}

// A is M by K, B is N by K, and C is M by N.
template <int M, int K>
void multiply(void* const (&operands)[kLanes], const std::vector<int>& inA, const std::vector<int>& inB,
              const std::vector<int>& inC) {
  constexpr int N = 8, kOfA = M * K / kLanes, kOfB = N * K / kLanes, kOfC = M * N / kLanes;
  int32_t a[M * K], b[N * K], products[M * N] = {};
  for (int lane = 0; lane < kLanes; lane++) {
    const auto& own = *static_cast<MmaOperands*>(operands[lane]);
    for (int i = 0; i < kOfA; i++) a[inA[lane * kOfA + i]] = byteOf(own.a[i / 4], i % 4, own.signedA);
    for (int i = 0; i < kOfB; i++) b[inB[lane * kOfB + i]] = byteOf(own.b[i / 4], i % 4, own.signedB);
  }
  for (int k = 0; k < K; k++) {
    for (int n = 0; n < N; n++) {
      for (int m = 0; m < M; m++) products[m + M * n] += a[m + M * k] * b[n + N * k];
    }
  }
  for (int lane = 0; lane < kLanes; lane++) {
    int32_t* c = static_cast<MmaOperands*>(operands[lane])->c;
    for (int i = 0; i < kOfC; i++) {
      if (__builtin_add_overflow(c[i], products[inC[lane * kOfC + i]], &c[i])) fail("an mma's sum has wrapped");
    }
  }
}

}  // namespace

void shuffleXor(void* const (&operands)[kLanes]) {
  for (int lane = 0; lane < kLanes; lane++) {
    auto& own = *static_cast<ShuffleOperands*>(operands[lane]);
    if (own.laneMask < 0 || own.laneMask >= kLanes) fail("a shuffle's lane is outside the warp");
    own.result = static_cast<ShuffleOperands*>(operands[lane ^ own.laneMask])->value;
  }
}

// The layouts are those of SM75_8x8x16_S32S8S8S32_TN, in CUTLASS's cute/atom/mma_traits_sm75.hpp.
void m8n8k16(void* const (&operands)[kLanes]) {
  static const auto ab = layout({{4, 32}, {8, 1}}, {{4, 8}});
  static const auto c = layout({{4, 16}, {8, 1}}, {{2, 8}});
  multiply<8, 16>(operands, ab, ab, c);
}

// The layouts are those of SM80_16x8x32_S32S8S8S32_TN, in CUTLASS's cute/atom/mma_traits_sm80.hpp.
void m16n8k32(void* const (&operands)[kLanes]) {
  static const auto a = layout({{4, 64}, {8, 1}}, {{4, 16}, {2, 8}, {2, 256}});
  static const auto b = layout({{4, 32}, {8, 1}}, {{4, 8}, {2, 128}});
  static const auto c = layout({{4, 32}, {8, 1}}, {{2, 16}, {2, 8}});
  multiply<16, 32>(operands, a, b, c);
}

}  // namespace emulator
