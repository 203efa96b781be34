// A matrix in the kernels' layout, with `embed` and the parts of `linear`.
#pragma once

#include "spectrum.h"
#include "values.h"

class Matrix {
 public:
  using Totals = int64_t[kTile][kPanel];

  Matrix(const TensorShape& shape, Arena& arena)
      : shape_(shape),
        groupBytes_(kScaleBytes + kPanel * shape.codeBytes(shape.group)),
        panelBytes_(groupBytes_ * shape.groups()),
        data_(static_cast<int8_t*>(arena.take(panelBytes_ * panels()))),
        shifts_(panels() * kPanel) {}

  const TensorShape& shape() const { return shape_; }
  int panels() const { return divideUp(shape_.rows, kPanel); }
  int strips() const { return shape_.groups() * groupStrips(); }

  // Lays out one panel from the records of its rows. Missing rows have no scale, and missing columns meet zeros.
  void pack(int panel, const uint8_t* records, int rows) {
    std::memset(groupAt(panel, 0), 0, panelBytes_);
    for (int row = 0; row < rows; row++, records += shape_.recordBytes()) {
      int16_t exponent;
      std::memcpy(&exponent, records, 2);
      shifts_[panel * kPanel + row] = static_cast<uint8_t>(clamp(shape_.exponent - exponent, 0, 62));
      const uint8_t* from = records + 2 + 2 * shape_.groups();
      for (int group = 0; group < shape_.groups(); group++, from += shape_.codeBytes(shape_.group)) {
        std::memcpy(groupAt(panel, group) + 2 * placeOf(row), records + 2 + 2 * group, 2);
        int8_t* to = groupAt(panel, group) + kScaleBytes + panelIndex(placeOf(row), 0);
        const int bytes = shape_.codeBytes(least(shape_.group, shape_.width - group * shape_.group));
        shape_.hasLevels ? packIndices(from, bytes, to) : packCodes(from, bytes, to);
      }
    }
  }

  void embed(int row, Value y) const {
    const int panel = row / kPanel, place = placeOf(row % kPanel);
    Expanded spare;
    for (int start = 0, group = 0; start < y.width; start += shape_.group, group++) {
      const int8_t* all = codes(panel, group, spare);
      for (int i = 0; i < least(shape_.group, y.width - start); i++) {
        y.digits[start + i] = all[panelIndex(place, i)] * scales(panel, group)[place];
      }
    }
    y.exponent = narrow(y.digits, y.width, shape_.exponent - shifts_[row], 32, y.digits);
  }

  // A group's sum is below 2^29 and a total below 2^54.
  template <int Lists>
  void directTotals(int panel, const int16_t* tile, Totals& totals) const {
    std::memset(totals, 0, Lists * sizeof totals[0]);
    const int strips = groupStrips();
    Expanded spare;
    for (int group = 0, groups = shape_.groups(); group < groups; group++, tile += strips * kTileStrip) {
      const int16_t* factors = scales(panel, group);
      multiply<Lists>(codes(panel, group, spare), tile, strips, [&](int list, int half, Vector sums) {
        addProducts(totals[list] + half * kLanes, sums, loadFactors(factors + half * kLanes));
      });
    }
  }

  void transform(int panel, Spectrum* spectra) const {
    Expanded spare;
    for (int group = 0; group < shape_.groups(); group++) {
      transformPanel(codes(panel, group, spare), scales(panel, group), groupStrips(), spectra + group * groupStrips());
    }
  }

  void ringTotals(const Spectrum* panel, const Spectrum* tile, int lists, Totals& totals) const {
    for (int list = 0; list < lists; list++) {
      const auto dots = ringDots(panel, tile, list, strips());
      for (int row = 0; row < kPanel; row++) totals[list][row] = dots[placeOf(row)];
    }
  }

  // Rounds a tile's totals into rows of y that lie `stride` apart, and returns their sum for the seal.
  // There are at most 2^9 totals, so the sum is below 2^63.
  int64_t finish(int panel, const Totals& totals, int lists, int32_t* __restrict y, size_t stride) const {
    static_assert(kTile * kPanel < 512);
    int64_t shifts[kPanel], halves[kPanel], sums[kPanel] = {}, sum = 0;
    for (int row = 0; row < kPanel; row++) {
      shifts[row] = shifts_[panel * kPanel + row];
      halves[row] = (int64_t{1} << shifts[row]) >> 1;
    }
    for (int list = 0; list < lists; list++, y += stride) {
      UNROLL(1) for (int row = 0; row < kPanel; row++) {
        y[panel * kPanel + row] = static_cast<int32_t>(saturate((totals[list][row] + halves[row]) >> shifts[row], 32));
        sums[row] += totals[list][row];
      }
    }
    for (int row = 0; row < kPanel; row++) sum += sums[row];
    return sum;
  }

 private:
  // A panel is its groups in order, each with its scales before its codes, so that it is read as one stream.
  static constexpr size_t kScaleBytes = sizeof(int16_t) * kPanel;

  int groupStrips() const { return shape_.group / kStrip; }
  int8_t* groupAt(int panel, int group) const { return data_ + panel * panelBytes_ + group * groupBytes_; }
  const int16_t* scales(int panel, int group) const { return reinterpret_cast<const int16_t*>(groupAt(panel, group)); }

  struct alignas(kCacheLine) Expanded {
    int8_t codes[kPanel * 128];
  };

  static void packCodes(const uint8_t* from, int bytes, int8_t* to) {
    UNROLL(8) for (int pair = 0; pair < bytes / 2; pair++) std::memcpy(to + 2 * kPanel * pair, from + 2 * pair, 2);
    if (bytes % 2 != 0) std::memcpy(to + panelIndex(0, bytes - 1), from + bytes - 1, 1);
  }

  // The indices lie as codes would, but with a group's second half in the high bits of its first.
  void packIndices(const uint8_t* from, int bytes, int8_t* to) const {
    for (int pair = 0, half = shape_.group / 4; pair < least(half, bytes); pair++, to += 2 * kPanel) {
      const int low = from[pair], high = pair + half < bytes ? from[pair + half] : 0;
      to[0] = static_cast<int8_t>((low & 15) | high << 4);
      to[1] = static_cast<int8_t>(low >> 4 | (high & 0xF0));
    }
  }

  // Indices are expanded a group at a time, so the codes never leave the nearest cache.
  [[gnu::always_inline]] const int8_t* codes(int panel, int group, Expanded& spare) const {
    const int8_t* stored = groupAt(panel, group) + kScaleBytes;
    if (!shape_.hasLevels) return stored;
    const int half = kPanel * shape_.group / 2;
    __builtin_prefetch(stored - kScaleBytes + kAheadBytes);
    UNROLL(4) for (int i = 0; i < half; i += sizeof(Vector)) {
      __builtin_prefetch(stored + i + kAheadBytes);
      lookUp(shape_.levels, stored + i, spare.codes + i, spare.codes + half + i);
    }
    return spare.codes;
  }

  const TensorShape shape_;
  const size_t groupBytes_, panelBytes_;
  int8_t* const data_;
  std::vector<uint8_t> shifts_;
};
