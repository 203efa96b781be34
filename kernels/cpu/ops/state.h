// What a machine holds between runs: tensors, slots, KV pages and the seal's sums.
#pragma once

#include "cache.h"
#include "digest.h"
#include "matrix.h"

class Slot {
 public:
  // `linear` writes whole panels, so rows are padded to them. With an odd number of strips, a tile's rows do not all
  // fall in one set of the processor's cache.
  explicit Slot(int width) : width_(width), stride_((stripsOf(width) | 1) * kStrip) {
    static_assert(kStrip % kPanel == 0);
  }

  void reserve(size_t rows) {
    digits_.reserve(rows * stride_);
    exponents_.reserve(rows);
  }

  Value operator[](int row) const { return {digits_.data() + row * stride_, exponents_.data()[row], width_}; }
  int width() const { return width_; }
  size_t stride() const { return stride_; }

 private:
  int width_;
  size_t stride_;
  Buffer<int32_t> digits_, exponents_;
};

struct Tensor {
  std::unique_ptr<Matrix> matrix;
  const void* table = nullptr;  // any other kind of tensor
  SealSums sums{};              // `inputs` is empty until `linear` uses the matrix
};

class State : public Machine {
 public:
  State(Program program, int threads)
      : program_(std::move(program)), pool_(threads), tensors_(program_.tensors.size()) {
    for (const int width : program_.slotWidths) slots_.emplace_back(width);
    for (const CacheShape& shape : program_.caches) caches_.emplace_back(shape);
  }

  void upload(int index, int firstRow, std::span<const uint8_t> bytes) override {
    const TensorShape& shape = program_.tensors.at(index);
    Tensor& tensor = tensors_[index];
    if (shape.rows == 0) {
      require(bytes.size() == shape.bytes, "a tensor has the wrong length");
      tensor.table = std::memcpy(arena_.take(bytes.size()), bytes.data(), bytes.size());
      return;
    }
    if (!tensor.matrix) tensor.matrix = std::make_unique<Matrix>(shape, arena_);
    const size_t record = shape.recordBytes();
    const auto rows = static_cast<int>(bytes.size() / record);
    require(firstRow >= 0 && firstRow % kPanel == 0 && rows <= shape.rows - firstRow, "rows lie outside their matrix");
    for (int row = 0; row < rows; row += kPanel) {
      tensor.matrix->pack((firstRow + row) / kPanel, &bytes[row * record], least(kPanel, rows - row));
    }
  }

  void read(int index, std::span<int32_t> digits, std::span<int32_t> exponents) override {
    const Slot& slot = sizedSlot(index, digits.size(), exponents.size());
    pool_.share(static_cast<int>(exponents.size()), [&](int begin, int end, int) {
      for (int row = begin; row < end; row++) {
        std::copy_n(slot[row].digits, slot.width(), &digits[row * static_cast<size_t>(slot.width())]);
        exponents[row] = slot[row].exponent;
      }
    });
  }

  void readRow(int index, int row, std::span<int32_t> digits) override {
    const Slot& slot = sizedSlot(index, (row + size_t{1}) * digits.size(), row + size_t{1});
    std::copy_n(slot[row].digits, slot.width(), digits.data());
  }

  void write(int index, std::span<const int32_t> digits, std::span<const int32_t> exponents) override {
    const Slot& slot = sizedSlot(index, digits.size(), exponents.size());
    for (int row = 0; row < std::ssize(exponents); row++) {
      std::copy_n(&digits[row * static_cast<size_t>(slot.width())], slot.width(), slot[row].digits);
      slot[row].exponent = exponents[row];
    }
  }

  void readPage(int cache, int page, std::span<int32_t> numbers) override { caches_.at(cache).read(page, numbers); }

  void digestPieces(int index, int rows, std::span<uint8_t> digests) override {
    const int width = slots_.at(index).width();
    const size_t each = divideUp(width, kPiece);
    const Slot& slot = sizedSlot(index, static_cast<size_t>(rows) * width, rows);
    require(digests.size() == 32 * each * rows, "the digests do not have their pieces' length");
    // Lanes must have pieces of one length, so the last of each row goes apart if it is shorter.
    std::vector<Piece> whole, shorter;
    for (size_t at = 0; at < each * rows; at++) {
      const int start = static_cast<int>(at % each) * kPiece;
      (start + kPiece <= width ? whole : shorter)
          .push_back({slot[static_cast<int>(at / each)].digits + start, &digests[32 * at]});
    }
    for (const std::vector<Piece>* pieces : {&whole, &shorter}) {
      const int count = static_cast<int>(pieces->size());
      pool_.share(divideUp(count, kLanes), [&](int begin, int end, int) {
        for (int at = begin * kLanes; at < end * kLanes; at += kLanes) {
          digestTogether(std::span(*pieces).subspan(at, least(kLanes, count - at)),
                         pieces == &whole ? kPiece : width % kPiece);
        }
      });
    }
  }

  void bestTokens(int index, std::span<int32_t> tokens) override {
    const int width = slots_.at(index).width();
    const Slot& slot = sizedSlot(index, tokens.size() * width, tokens.size());
    pool_.share(static_cast<int>(tokens.size()), [&](int begin, int end, int) {
      for (int row = begin; row < end; row++) {
        const int32_t* digits = slot[row].digits;
        int32_t highest = digits[0];
        for (int i = 0; i < width; i++) highest = most(highest, digits[i]);
        tokens[row] = static_cast<int32_t>(std::find(digits, digits + width, highest) - digits);
      }
    });
  }

  std::vector<SealSums> takeSealSums() override {
    std::vector<SealSums> all;
    for (Tensor& tensor : tensors_) {
      if (!tensor.sums.inputs.empty()) all.push_back(std::exchange(tensor.sums, {}));
    }
    return all;
  }

 protected:
  template <class T>
  const T* table(int index) const {
    return index == kNone ? nullptr : static_cast<const T*>(tensors_[index].table);
  }

  const Program program_;
  Pool pool_;
  Arena arena_;
  std::vector<Tensor> tensors_;
  std::vector<Slot> slots_;
  std::vector<Cache> caches_;

 private:
  Slot& sizedSlot(int index, size_t digits, size_t rows) {
    Slot& slot = slots_.at(index);
    require(digits == rows * slot.width(), "values do not have their slot's width");
    slot.reserve(rows);
    return slot;
  }
};
