// KV pages in the kernels' layout, with `store`.
#pragma once

#include "panel.h"
#include "values.h"

constexpr int kWidestHead = 1024;

// One head's part of a page. Its keys are panels of positions, and its values are panels of columns.
struct HeadPage {
  int32_t *keyExponents, *valueExponents;
  int16_t *keys, *values;
};

class Cache {
 public:
  explicit Cache(const CacheShape& shape)
      : shape_(shape), headBytes_(kBlock * 2 * (sizeof(int32_t) + sizeof(int16_t) * paddedWidth())) {}

  const CacheShape& shape() const { return shape_; }
  int paddedWidth() const { return stripsOf(shape_.headWidth) * kStrip; }

  // Gives a page its memory, unless it has some.
  void provide(int page, Arena& arena) {
    if (page < 0) throw std::out_of_range("a page number is negative");
    if (static_cast<size_t>(page) >= pages_.size()) pages_.resize(page + size_t{1});
    if (pages_[page]) return;
    pages_[page] = static_cast<std::byte*>(arena.take(headBytes_ * shape_.heads));
    std::memset(pages_[page], 0, headBytes_ * shape_.heads);
    // A position that is not stored yet must not send attention down its slower, 64-bit path.
    for (int head = 0; head < shape_.heads; head++) std::fill_n(at(page, head).keyExponents, kBlock, kLowestExponent);
  }

  HeadPage at(int page, int head) const {
    auto* exponents = reinterpret_cast<int32_t*>(pages_[page] + head * headBytes_);
    auto* keys = reinterpret_cast<int16_t*>(exponents + 2 * kBlock);
    return {exponents, exponents + kBlock, keys, keys + kBlock * paddedWidth()};
  }

  void store(Value keys, Value values, int page, int position) const {
    const int width = shape_.headWidth, j = position % kBlock;
    int16_t digits[kWidestHead];
    for (int head = 0; head < shape_.heads; head++) {
      const HeadPage to = at(page, head);
      to.keyExponents[j] = fit(keys.digits + head * width, width, keys.exponent, digits);
      int16_t* key = to.keys + j / kPanel * kPanel * paddedWidth() + panelIndex(j % kPanel, 0);
      for (unsigned i = 0; i < static_cast<unsigned>(width); i++) key[panelIndex(0, i)] = digits[i];

      to.valueExponents[j] = narrow(values.digits + head * width, width, values.exponent, 16, digits);
      for (int start = 0; start < width; start += kPanel) {
        int16_t* value = to.values + start * kBlock + panelIndex(0, j);
        UNROLL(32) for (int i = 0; i < kPanel; i++) {
          if (start + i < width) value[panelIndex(placeOf(i), 0)] = digits[start + i];
        }
      }
    }
  }

  void read(int page, std::span<int32_t> numbers) const {
    require(pages_.at(page), "nothing was stored in that page");
    fillPage(shape_, numbers, [&](int j, int head, int32_t* key, int32_t* value) {
      const HeadPage from = at(page, head);
      *key++ = from.keyExponents[j];
      *value++ = from.valueExponents[j];
      for (int i = 0; i < shape_.headWidth; i++) {
        key[i] = from.keys[j / kPanel * kPanel * paddedWidth() + panelIndex(j % kPanel, i)];
        value[i] = from.values[i / kPanel * kPanel * kBlock + panelIndex(placeOf(i % kPanel), j)];
      }
    });
  }

 private:
  const CacheShape shape_;
  const size_t headBytes_;
  std::vector<std::byte*> pages_;
};
