// Inner products in the ring. A strip is one polynomial, and the lists of a panel are transformed side by side.
#pragma once

#include "panel.h"

static_assert(kStrip == kRingSize && kTile <= kPanel);

// The NTT of one strip of kPanel lists, under each prime.
struct alignas(kCacheLine) Spectrum {
  uint32_t points[2][kRingSize][kPanel];
};

using Coefficients = int32_t[kRingSize][kPanel];

template <int Which>
void transformUnder(const Coefficients& coefficients, uint32_t (&points)[kRingSize][kPanel]) {
  constexpr Prime kPrime = kPrimes[Which];
  static constexpr auto kTwiddles = kPrime.twiddles();
  for (int i = 0; i < kRingSize; i++) {
    for (int list = 0; list < kPanel; list++) points[i][list] = kPrime.residue(coefficients[i][list]);
  }
  for (int span = kRingSize / 2, next = 1; span > 0; span /= 2) {
    for (int start = 0; start < kRingSize; start += 2 * span) {
      const uint32_t twiddle = kTwiddles.powers[next++];
      for (int i = start; i < start + span; i++) {
        uint32_t* __restrict low = points[i], * __restrict high = points[i + span];
        UNROLL(1) for (int list = 0; list < kPanel; list++) kPrime.butterfly(low[list], high[list], twiddle);
      }
    }
  }
}

inline void transform(const Coefficients& coefficients, Spectrum& spectrum) {
  transformUnder<0>(coefficients, spectrum.points[0]);
  transformUnder<1>(coefficients, spectrum.points[1]);
}

// `scales`, unless null, has a factor for each place of the panel.
template <class Code>
void transformPanel(const Code* panel, const int16_t* scales, int strips, Spectrum* spectra) {
  for (int strip = 0; strip < strips; strip++, panel += kPanelStrip) {
    Coefficients coefficients;
    for (int pair = 0; pair < kRingSize / 2; pair++) {
      const Code* codes = panel + panelIndex(0, 2 * pair);
      for (int place = 0; place < kPanel; place++) {
        const int32_t scale = scales ? scales[place] : 1;
        coefficients[2 * pair][place] = codes[2 * place] * scale;
        coefficients[2 * pair + 1][place] = codes[2 * place + 1] * scale;
      }
    }
    transform(coefficients, spectra[strip]);
  }
}

// Transforms the involution of each list.
inline void transformTile(const int16_t* tile, int lists, int strips, Spectrum* spectra) {
  for (int strip = 0; strip < strips; strip++, tile += kTileStrip) {
    Coefficients coefficients = {};
    for (int list = 0; list < lists; list++) {
      coefficients[0][list] = tile[tileIndex(list, 0)];
      for (int i = 1; i < kRingSize; i++) coefficients[kRingSize - i][list] = -tile[tileIndex(list, i)];
    }
    transform(coefficients, spectra[strip]);
  }
}

// Coefficient 0 of the products, summed over the strips.
template <int Which>
void constantTerms(const Spectrum* panel, const Spectrum* tile, int list, int strips, uint32_t (&residues)[kPanel]) {
  constexpr Prime kPrime = kPrimes[Which];
  constexpr uint32_t kInverseSize = kPrime.inverseSize();
  constexpr int kRun = 8;  // products are below 2^60, so eight of them and a folded sum fit 64 bits
  uint64_t sums[kPanel] = {};
  for (int strip = 0; strip < strips; strip++) {
    const auto &a = panel[strip].points[Which], &b = tile[strip].points[Which];
    for (int start = 0; start < kRingSize; start += kRun) {
      UNROLL(1) for (int place = 0; place < kPanel; place++) {
        uint64_t sum = sums[place];
        UNROLL(8) for (int i = 0; i < kRun; i++) sum += uint64_t{a[start + i][place]} * b[start + i][list];
        sums[place] = kPrime.fold(sum);
      }
    }
  }
  for (int place = 0; place < kPanel; place++) {
    residues[place] = kPrime.multiply(kPrime.reduce(sums[place]), kInverseSize);
  }
}

// The inner products of one list of a tile with each place of a panel.
inline std::array<int64_t, kPanel> ringDots(const Spectrum* panel, const Spectrum* tile, int list, int strips) {
  uint32_t first[kPanel], second[kPanel];
  constantTerms<0>(panel, tile, list, strips, first);
  constantTerms<1>(panel, tile, list, strips, second);
  std::array<int64_t, kPanel> dots;
  for (int place = 0; place < kPanel; place++) dots[place] = garner(first[place], second[place]);
  return dots;
}
