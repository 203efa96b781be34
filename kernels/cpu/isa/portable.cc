#include "prelude.h"

namespace tallystick::cpu::portable {

constexpr int kLanes = 4, kTile = 4;
using Vector = int32_t __attribute__((vector_size(4 * kLanes)));
using Pairs = int16_t __attribute__((vector_size(4 * kLanes)));

constexpr int laneOf(int i) { return i; }

inline Vector broadcast(int32_t pair) { return Vector{pair, pair, pair, pair}; }
inline Vector load(const int32_t* from) { return Vector{from[0], from[1], from[2], from[3]}; }
inline Vector loadFactors(const int16_t* from) { return Vector{from[0], from[1], from[2], from[3]}; }
inline void store(void* to, Vector vector) { std::memcpy(to, &vector, sizeof vector); }

template <class Code>
Vector loadPairs(const Code* from) {
  Pairs pairs{};
  for (int i = 0; i < 2 * kLanes; i++) pairs[i] = from[i];
  return std::bit_cast<Vector>(pairs);
}

inline Vector addDots(Vector sums, Vector a, Vector b) {
  return sums + ((a << 16) >> 16) * ((b << 16) >> 16) + (a >> 16) * (b >> 16);
}

template <bool IsUniform = false>
inline void addProducts(int64_t* totals, Vector a, Vector b) {
  for (int i = 0; i < kLanes; i++) totals[i] += int64_t{a[i]} * b[i];
}

inline Vector loadLevels(const int8_t* levels) {
  Vector table;
  std::memcpy(&table, levels, sizeof table);
  return table;
}

inline Vector lookUp(Vector table, Vector indices, int n) {
  const auto levels = std::bit_cast<std::array<int8_t, 16>>(table);
  Pairs pairs = std::bit_cast<Pairs>(indices);
  for (int i = 0; i < 2 * kLanes; i++) pairs[i] = levels[pairs[i] >> 4 * n & 15];
  return std::bit_cast<Vector>(pairs);
}

#include "../ops/machine.h"

}  // namespace tallystick::cpu::portable
