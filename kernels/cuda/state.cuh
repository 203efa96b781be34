// What a machine holds on the device between runs: tensors, slots and the seal's sums.
#pragma once

#include <set>

#include "device.cuh"
#include "ops/logits.cuh"
#include "ops/rowwise.cuh"

namespace tallystick::cuda {

class State : public Machine {
 public:
  explicit State(Program program)
      : program_(std::move(program)), staged_(device_), sealSums_(device_), digests_(device_), best_(device_) {
    for (const TensorShape& shape : program_.tensors) {
      tensors_.emplace_back(device_);
      sealOffsets_.push_back(sealWords_);
      if (shape.rows > 0) sealWords_ += kTotalWords + shape.width;
    }
    for (size_t slot = 0; slot < program_.slotWidths.size(); slot++) {
      slots_.push_back({Buffer<int32_t>(device_), Buffer<int32_t>(device_)});
    }
    sealSums_.reserve(sealWords_);
  }

  void upload(int index, int firstRow, std::span<const uint8_t> bytes) override {
    const TensorShape& shape = program_.tensors.at(index);
    if (shape.rows == 0) {
      require(bytes.size() == shape.bytes, "a tensor has the wrong length");
      return device_.send(tensors_[index].reserve(bytes.size()), std::as_bytes(bytes));
    }
    const size_t rows = bytes.size() / shape.recordBytes();
    require(firstRow >= 0 && rows > 0 && firstRow + rows <= static_cast<size_t>(shape.rows),
            "rows lie outside their matrix");
    tensors_[index].reserve(Matrix(shape).bytes());
    device_.launch(pack, {rows, threadsFor(shape.width / 8, 256)}, {matrix(index), staged_.assign(bytes), firstRow});
  }

  void read(int index, std::span<int32_t> digits, std::span<int32_t> exponents) override {
    const Slot from = sizedSlot(index, digits.size(), exponents.size());
    device_.fetch(digits, from.digits);
    device_.fetch(exponents, from.exponents);
  }

  void readRow(int index, int row, std::span<int32_t> digits) override {
    const Slot from = sizedSlot(index, (row + size_t{1}) * digits.size(), row + size_t{1});
    device_.fetch(digits, from.digits + row * digits.size());
  }

  void write(int index, std::span<const int32_t> digits, std::span<const int32_t> exponents) override {
    const Slot to = sizedSlot(index, digits.size(), exponents.size());
    device_.send(to.digits, digits);
    device_.send(to.exponents, exponents);
  }

  void digestPieces(int index, int rows, std::span<uint8_t> digests) override {
    const Slot from = reserveSlot(index, rows);
    const size_t pieces = static_cast<size_t>(rows) * piecesOf(from);
    require(digests.size() == 32 * pieces, "the digests do not have their slot's length");
    uint32_t* words = digests_.reserve(8 * pieces);
    device_.launch(cuda::digestPieces, {divideUp<size_t>(pieces, kWarp), kWarp}, {from, rows, words});
    device_.fetch(digests, reinterpret_cast<const uint8_t*>(words));
  }

  void bestTokens(int index, std::span<int32_t> tokens) override {
    const Slot from = reserveSlot(index, tokens.size());
    device_.launch(findBest, {tokens.size(), threadsFor(from.width / 4, 1024)}, {from, best_.reserve(tokens.size())});
    device_.fetch(tokens, best_.data());
  }

  std::vector<SealSums> takeSealSums() override {
    std::vector<SealSums> all;
    if (multiplied_.empty()) return all;
    std::vector<int64_t> words(sealWords_);
    device_.fetch(std::span(words), sealSums_.data());
    device_.clear(sealSums_.data(), sealWords_ * sizeof(int64_t));
    for (const int tensor : std::exchange(multiplied_, {})) {
      const int64_t *totals = &words[sealOffsets_[tensor]], *inputs = totals + kTotalWords;
      all.push_back(
          {tensor, {inputs, inputs + program_.tensors[tensor].width}, {static_cast<uint64_t>(totals[0]), totals[1]}});
    }
    return all;
  }

 protected:
  static int threadsFor(int items, int mostThreads) { return clamp(roundUp(items, kWarp), kWarp, mostThreads); }

  Slot slot(int index) const {
    if (index == kNone) return {};
    return {slots_[index].digits.data(), slots_[index].exponents.data(), program_.slotWidths[index]};
  }

  Slot reserveSlot(int index, size_t rows) {
    slots_.at(index).digits.reserve(rows * program_.slotWidths[index]);
    slots_[index].exponents.reserve(rows);
    return slot(index);
  }

  bool isUploaded(int tensor) const { return tensors_[tensor].data(); }

  Matrix matrix(int index) const {
    Matrix placed(program_.tensors[index]);
    placed.place(tensors_[index].data());
    return placed;
  }

  // Its count is that of frequencies; other tables have no need of one.
  Table table(int index) const {
    if (index == kNone) return {};
    const TensorShape& shape = program_.tensors[index];
    return {tensors_[index].data(), static_cast<int>(shape.bytes / sizeof(uint64_t)), shape.exponent};
  }

  int64_t* totalSum(int tensor) const { return sealSums_.data() + sealOffsets_[tensor]; }
  int64_t* inputSums(int tensor) const { return totalSum(tensor) + kTotalWords; }

  const Program program_;
  Device device_;
  std::set<int> multiplied_;  // the matrices that `linear` has used since their sums were last taken

 private:
  static constexpr int kTotalWords = 2;

  struct SlotMemory {
    Buffer<int32_t> digits, exponents;
  };

  Slot sizedSlot(int index, size_t digits, size_t rows) {
    require(digits == rows * program_.slotWidths.at(index), "values do not have their slot's width");
    return reserveSlot(index, rows);
  }

  std::vector<Buffer<std::byte>> tensors_;
  std::vector<SlotMemory> slots_;
  Buffer<uint8_t> staged_;
  Buffer<int64_t> sealSums_;
  Buffer<uint32_t> digests_;
  Buffer<int32_t> best_;
  std::vector<size_t> sealOffsets_;
  size_t sealWords_ = 0;
};

}  // namespace tallystick::cuda
