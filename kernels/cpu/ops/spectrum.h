// Inner products in the ring. A strip is one polynomial, and the lists of a panel are transformed side by side.
#pragma once

#include "panel.h"

static_assert(kStrip == kRingSize && kTile <= kPanel);

// The NTT of one strip of kPanel lists, under each prime. The points are centred, so below 2^29 in magnitude.
struct alignas(kCacheLine) Spectrum {
  int32_t points[2][kRingSize][kPanel];
};

using Coefficients = int32_t[kRingSize][kPanel];

template <int Which>
void transformUnder(const Coefficients& coefficients, Coefficients& centred) {
  alignas(kCacheLine) uint32_t points[kRingSize][kPanel];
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
  for (int i = 0; i < kRingSize; i++) {
    UNROLL(1)
    for (int list = 0; list < kPanel; list++)
      centred[i][list] = static_cast<int32_t>(points[i][list] - (points[i][list] > kPrime.q / 2 ? kPrime.q : 0));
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

// Lists whose 64-bit sums stay in registers together.
constexpr int kRingLists = kTile / 2;

// Coefficient 0 of the products, summed over the strips, for some lists from `first` on.
template <int Which, int Lists>
void constantTerms(const Spectrum* panel, const Spectrum* tile, int first, int strips, uint32_t (*residues)[kPanel]) {
  constexpr Prime kPrime = kPrimes[Which];
  constexpr uint32_t kInverseSize = kPrime.inverseSize();
  // A strip's 32 products are each below 2^58. The halves of at most 2^12 such sums are kept apart, below 2^44.
  alignas(kCacheLine) int64_t highs[Lists * kPanel] = {}, lows[Lists * kPanel] = {};
  for (int strip = 0; strip < strips; strip++) {
    const Coefficients &a = panel[strip].points[Which], &b = tile[strip].points[Which];
    alignas(kCacheLine) int64_t sums[Lists * kPanel], held[Lists * kPanel];
    UNROLL(16) for (int i = 0; i < Lists * kPanel; i += kLanes / 2) store(held + i, broadcast(0));
    UNROLL(2) for (int point = 0; point < kRingSize; point++) {
      const Vector low = load(a[point]), high = load(a[point] + kLanes);
      UNROLL(4) for (int list = 0; list < Lists; list++) {
        addMultiples(held + list * kPanel, low, b[point][first + list]);
        addMultiples(held + list * kPanel + kLanes, high, b[point][first + list]);
      }
    }
    UNROLL(16) for (int i = 0; i < Lists * kPanel; i += kLanes / 2) std::memcpy(sums + i, held + i, sizeof(Vector));
    UNROLL(1) for (int i = 0; i < Lists * kPanel; i++) {
      highs[i] += sums[i] >> 32;
      lows[i] += sums[i] & 0xFFFFFFFF;
    }
  }
  for (int list = 0; list < Lists; list++) {
    UNROLL(1) for (int i = 0; i < kPanel; i++) {
      // A multiple of q makes the high half positive.
      const uint64_t high = kPrime.reduce(highs[list * kPanel + i] + (int64_t{kPrime.q} << 14));
      const uint64_t sum = high * ((uint64_t{1} << 32) % kPrime.q) + lows[list * kPanel + i];
      residues[first + list][i] = kPrime.multiply(kPrime.reduce(sum), kInverseSize);
    }
  }
}

// The inner products of each list of a tile with a panel. Number i is with the list in placeOf(i).
inline void ringDots(const Spectrum* panel, const Spectrum* tile, int lists, int strips,
                     int64_t (&dots)[kTile][kPanel]) {
  uint32_t first[kTile][kPanel], second[kTile][kPanel];
  for (int list = 0; list < lists; list += kRingLists) {
    withLists<kRingLists>(least(kRingLists, lists - list), [&]<int Lists>() {
      constantTerms<0, Lists>(panel, tile, list, strips, first);
      constantTerms<1, Lists>(panel, tile, list, strips, second);
    });
  }
  for (int list = 0; list < lists; list++) {
    UNROLL(1) for (int i = 0; i < kPanel; i++) dots[list][i] = garner(first[list][i], second[list][i]);
  }
}
