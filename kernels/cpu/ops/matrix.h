// A matrix in the kernels' layout, with `embed` and the parts of `linear`.
#pragma once

#include "spectrum.h"
#include "values.h"
#include "winograd.h"

class Matrix {
 public:
  // A tile's rows of the output.
  struct Rows {
    int32_t* digits;
    size_t stride;
  };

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
        int8_t* to = groupAt(panel, group) + kScaleBytes;
        const int bytes = shape_.codeBytes(least(shape_.group, shape_.width - group * shape_.group));
        shape_.hasLevels ? packIndices(from, bytes, placeOf(row), to) : packCodes(from, bytes, placeOf(row), to);
      }
    }
  }

  void embed(int row, Value y) const {
    const int panel = row / kPanel, place = placeOf(row % kPanel);
    Expanded spare;
    for (int start = 0, group = 0; start < y.width; start += shape_.group, group++) {
      const int16_t* all = expand(panel, group, spare.codes);
      for (int i = 0; i < least(shape_.group, y.width - start); i++) {
        y.digits[start + i] = all[panelIndex(place, i)] * scales(panel, group)[place];
      }
    }
    y.exponent = narrow(y.digits, y.width, shape_.exponent - shifts_[row], 32, y.digits);
  }

  // Multiplies a tile by a panel, into the rows of y, and returns the totals' sum for the seal.
  template <int Lists>
  int64_t multiplyDirect(int panel, const int16_t* tile, Rows y) const {
    if (shape_.hasLevels) return multiplyWith<Lists>(indices(panel, 0), groupBytes_, panel, tile, y);
    return multiplyWith<Lists>(codes(panel, 0), groupBytes_, panel, tile, y);
  }

  // A panel that many tiles meet is worth widening once, to int16 in the same order.
  size_t widenedLength() const { return static_cast<size_t>(shape_.groups()) * widenedGroup(); }

  void widen(int panel, int16_t* to) const {
    for (int group = 0; group < shape_.groups(); group++, to += widenedGroup()) {
      std::copy_n(scales(panel, group), kPanel, to);
      expand(panel, group, to + kPanel);
    }
  }

  template <int Lists>
  int64_t multiplyWidened(const int16_t* widened, int panel, const int16_t* tile, Rows y) const {
    return multiplyWith<Lists>(Codes<int16_t, false>{widened + kPanel}, sizeof(int16_t) * widenedGroup(), panel, tile,
                               y);
  }

  // What Winograd's form leaves out of the totals of a widened panel.
  void crossPanel(const int16_t* widened, int64_t* totals) const {
    std::fill_n(totals, kPanel, 0);
    for (int group = 0; group < shape_.groups(); group++, widened += widenedGroup()) {
      for (int half = 0; half < 2; half++) {
        addProducts(totals + half * kLanes, winograd::crossPanel({widened + kPanel}, groupStrips(), half),
                    loadFactors(widened + half * kLanes));
      }
    }
  }

  // And out of the sums of a list, with kTile numbers for each group.
  void crossList(const int16_t* digits, int32_t* sums) const {
    for (int group = 0; group < shape_.groups(); group++) {
      sums[group * kTile] = winograd::crossList(digits + group * shape_.group, groupStrips());
    }
  }

  int64_t multiplyWinograd(const int16_t* widened, const int64_t* crossedPanel, int panel, const int16_t* tile,
                           const int32_t* crossedLists, Rows y) const {
    return multiplyWith<kTile>(winograd::Reader{widened + kPanel, crossedLists}, sizeof(int16_t) * widenedGroup(),
                               panel, tile, y, crossedPanel);
  }

  // Starts to bring one of `parts` parts of a panel to the processor's second cache.
  void prefetch(int panel, int part, int parts) const {
    const size_t bytes = roundUp(divideUp<size_t>(panelBytes_, parts), kCacheLine);
    for (size_t at = part * bytes; at < (part + 1) * bytes; at += kCacheLine)
      __builtin_prefetch(groupAt(panel, 0) + at, 0, 2);
  }

  void transform(int panel, Spectrum* spectra) const {
    Expanded spare;
    for (int group = 0; group < shape_.groups(); group++) {
      transformPanel(expand(panel, group, spare.codes), scales(panel, group), groupStrips(),
                     spectra + group * groupStrips());
    }
  }

  int64_t multiplyRing(int panel, const Spectrum* weights, const Spectrum* tile, int lists, Rows y) const {
    alignas(kCacheLine) int64_t totals[kTile][kPanel];
    ringDots(weights, tile, lists, strips(), totals);
    return finish(panel, totals, lists, y);
  }

 private:
  // A panel is its groups in order, each with its scales before its codes, so that it is read as one stream.
  static constexpr size_t kScaleBytes = sizeof(int16_t) * kPanel;

  int widenedGroup() const { return kPanel * (1 + shape_.group); }
  int groupStrips() const { return shape_.group / kStrip; }
  int8_t* groupAt(int panel, int group) const { return data_ + panel * panelBytes_ + group * groupBytes_; }
  const int16_t* scales(int panel, int group) const { return reinterpret_cast<const int16_t*>(groupAt(panel, group)); }

  Codes<int8_t> codes(int panel, int group) const { return {groupAt(panel, group) + kScaleBytes}; }
  Indices indices(int panel, int group) const { return {scales(panel, group) + kPanel, loadLevels(shape_.levels)}; }

  static void packCodes(const uint8_t* from, int bytes, int place, int8_t* to) {
    to += panelIndex(place, 0);
    UNROLL(8) for (int pair = 0; pair < bytes / 2; pair++) std::memcpy(to + 2 * kPanel * pair, from + 2 * pair, 2);
    if (bytes % 2 != 0) std::memcpy(to + panelIndex(0, bytes - 1), from + bytes - 1, 1);
  }

  // A byte holds one step's two indices, and two bytes of a row go to two neighbouring int16.
  static void packIndices(const uint8_t* from, int bytes, int place, int8_t* to) {
    to += 4 * (place % kLanes);
    for (int step = 0; step < bytes; step += 2, to += 2 * kPanel) {
      const uint32_t steps = from[step] | (step + 1 < bytes ? from[step + 1] << 8 : 0);
      uint32_t words;
      std::memcpy(&words, to, sizeof words);
      words |= ((steps | steps << 12) & 0x0F0F0F0F) << 4 * (place / kLanes);
      std::memcpy(to, &words, sizeof words);
    }
  }

  struct alignas(kCacheLine) Expanded {
    int16_t codes[kPanel * 128];
  };

  const int16_t* expand(int panel, int group, int16_t* to) const {
    const auto copy = [&](auto reader) {
      for (int column = 0; column < shape_.group; column += 4, reader.skip(2 * reader.kStepBytes)) {
        UNROLL(4) for (int i = 0; i < 4; i++) store(to + (column + i) * kPanel, reader.pairs(i / 2, i % 2));
      }
    };
    shape_.hasLevels ? copy(indices(panel, group)) : copy(codes(panel, group));
    return to;
  }

  // A group's sum is below 2^29 and a total below 2^54.
  template <int Lists, class Reader>
  int64_t multiplyWith(Reader reader, size_t groupBytes, int panel, const int16_t* tile, Rows y,
                       const int64_t* crossed = nullptr) const {
    const int strips = groupStrips();
    alignas(kCacheLine) int64_t totals[Lists][kPanel];
    UNROLL(16) for (int list = 0; list < Lists; list++) {
      UNROLL(4) for (int row = 0; row < kPanel; row += kLanes / 2) store(totals[list] + row, broadcast(0));
      if (std::is_same_v<Reader, winograd::Reader> && winograd::takes(list))
        std::memcpy(totals[list], crossed, sizeof totals[list]);
      for (int row = 0; row < kPanel; row += kCacheLine / sizeof(int32_t))
        __builtin_prefetch(y.digits + list * y.stride + panel * kPanel + row, 1);
    }
    for (int left = shape_.groups(); left > 0; left--, tile += strips * kTileStrip, reader.skip(groupBytes)) {
      const int16_t* factors = reinterpret_cast<const int16_t*>(reader.at) - kPanel;
      if (Reader::kIsFar) __builtin_prefetch(factors + kAheadBytes / sizeof(int16_t));
      multiply<Lists>(reader, tile, strips, [&](int list, int half, Vector sums) {
        addProducts(totals[list] + half * kLanes, sums, loadFactors(factors + half * kLanes));
      });
    }
    return finish(panel, totals, Lists, y);
  }

  // Rounds totals into y, and returns their sum. There are fewer than 2^9, so that is below 2^63.
  int64_t finish(int panel, const int64_t (*totals)[kPanel], int lists, Rows y) const {
    static_assert(kTile * kPanel < 512);
    int64_t shifts[kPanel], halves[kPanel], sums[kPanel] = {}, sum = 0;
    UNROLL(1) for (int row = 0; row < kPanel; row++) {
      shifts[row] = shifts_[panel * kPanel + row];
      halves[row] = (int64_t{1} << shifts[row]) >> 1;
    }
    for (int list = 0; list < lists; list++) {
      int32_t* __restrict digits = y.digits + list * y.stride + panel * kPanel;
      UNROLL(1) for (int row = 0; row < kPanel; row++) {
        digits[row] = static_cast<int32_t>(saturate((totals[list][row] + halves[row]) >> shifts[row], 32));
        sums[row] += totals[list][row];
      }
    }
    UNROLL(1) for (int row = 0; row < kPanel; row++) sum += sums[row];
    return sum;
  }

  const TensorShape shape_;
  const size_t groupBytes_, panelBytes_;
  int8_t* const data_;
  std::vector<uint8_t> shifts_;
};
