// A matrix in the kernels' layout, with `embed` and the parts of `linear`.
#pragma once

#include "spectrum.h"
#include "values.h"

class Matrix {
 public:
  using Totals = int64_t[kTile][kPanel];

  Matrix(const TensorShape& shape, Arena& arena)
      : shape_(shape),
        groupBytes_(kScaleBytes + kPanel * shape.group),
        panelBytes_(groupBytes_ * shape.groups()),
        data_(static_cast<int8_t*>(arena.take(panelBytes_ * panels()))),
        shifts_(panels() * kPanel) {}

  const TensorShape& shape() const { return shape_; }
  int panels() const { return (shape_.rows + kPanel - 1) / kPanel; }
  int strips() const { return shape_.groups() * groupStrips(); }

  // Lays out one panel from the records of its rows. Missing rows and columns are zeros.
  void pack(int panel, const uint8_t* records, int rows) {
    std::memset(groupAt(panel, 0), 0, panelBytes_);
    for (int row = 0; row < rows; row++, records += shape_.recordBytes()) {
      int16_t exponent;
      std::memcpy(&exponent, records, 2);
      shifts_[panel * kPanel + row] = static_cast<uint8_t>(clamp(shape_.exponent - exponent, 0, 62));
      const uint8_t* from = records + 2 + 2 * shape_.groups();
      for (int group = 0; group < shape_.groups(); group++, from += shape_.group) {
        std::memcpy(groupAt(panel, group) + 2 * placeOf(row), records + 2 + 2 * group, 2);
        int8_t* to = codes(panel, group) + panelIndex(placeOf(row), 0);
        const int columns = least(shape_.group, shape_.width - group * shape_.group);
        UNROLL(8)
        for (int pair = 0; pair < columns / 2; pair++) std::memcpy(to + 2 * kPanel * pair, from + 2 * pair, 2);
        if (columns % 2 != 0) std::memcpy(to + panelIndex(0, columns - 1), from + columns - 1, 1);
      }
    }
  }

  void embed(int row, Value y) const {
    const int panel = row / kPanel, place = placeOf(row % kPanel);
    for (int start = 0, group = 0; start < y.width; start += shape_.group, group++) {
      for (int i = 0; i < least(shape_.group, y.width - start); i++) {
        y.digits[start + i] = codes(panel, group)[panelIndex(place, i)] * scales(panel, group)[place];
      }
    }
    y.exponent = narrow(y.digits, y.width, shape_.exponent - shifts_[row], 32, y.digits);
  }

  // A group's sum is below 2^29 and a total below 2^54.
  template <int Lists>
  void directTotals(int panel, const int16_t* tile, Totals& totals) const {
    std::memset(totals, 0, Lists * sizeof totals[0]);
    const int strips = groupStrips();
    for (int group = 0, groups = shape_.groups(); group < groups; group++, tile += strips * kTileStrip) {
      const int16_t* factors = scales(panel, group);
      multiply<Lists>(codes(panel, group), tile, strips, [&](int list, int half, Vector sums) {
        addProducts(totals[list] + half * kLanes, sums, loadFactors(factors + half * kLanes));
      });
    }
  }

  void transform(int panel, Spectrum* spectra) const {
    for (int group = 0; group < shape_.groups(); group++) {
      transformPanel(codes(panel, group), scales(panel, group), groupStrips(), spectra + group * groupStrips());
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
  int8_t* codes(int panel, int group) const { return groupAt(panel, group) + kScaleBytes; }

  const TensorShape shape_;
  const size_t groupBytes_, panelBytes_;
  int8_t* const data_;
  std::vector<uint8_t> shifts_;
};
