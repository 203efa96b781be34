// Runs a range of instructions on a batch. Work that stays within a row is put off until something needs all rows,
// and then done row by row while the row is in the processor's cache. A single row never leaves the calling thread.
#pragma once

#include "attention.h"
#include "rowwise.h"
#include "state.h"

class CpuMachine final : public State {
 public:
  CpuMachine(Program program, Options options)
      : State(std::move(program), options.threads),
        ring_(options.ring),
        winograd_(options.winograd),
        scratch_(options.threads) {
    int widest = 0;
    for (const int width : program_.slotWidths) widest = most(widest, width);
    for (Scratch& scratch : scratch_) {
      scratch.wide.reserve(widest);
      scratch.spare.reserve(widest);
      scratch.narrowed.reserve(roundUp(widest, 128));
    }
  }

  void run(int from, int to, const Batch& batch) override {
    require(from >= 0 && to <= std::ssize(program_.instructions), "the range lies outside the program");
    batch_ = &batch;
    pending_.clear();
    for (int index = from; index < to; index++) prepare(program_.instructions[index]);
    for (int index = from; index < to; index++) {
      const Instruction& step = program_.instructions[index];
      if (step.op == Op::kLinear) {
        linear(step);
      } else if (step.op == Op::kAttention) {
        attention(step);
      } else {
        pending_.push_back({&CpuMachine::rowOperation, &step});
      }
    }
    flush();
  }

 private:
  struct alignas(kCacheLine) Scratch {
    Buffer<int64_t> wide;
    Buffer<int32_t> spare;
    Buffer<int16_t> narrowed, widened;
    alignas(kCacheLine) int64_t crossedPanel[kPanel];
    Buffer<Spectrum> spectra;
    std::unique_ptr<Attention> attention{new Attention};
    WideSum totals;
  };

  struct RowWork {
    void (CpuMachine::*work)(const Instruction&, int row, Scratch&);
    const Instruction* step;
  };

  // Up to kTile of the query heads that share one cached head, counted row by row from `start`.
  struct QueryTile {
    int head, start, count;
    int partial = 0;  // its first, if its chunks are computed apart
  };

  static constexpr int kTilesToWiden = 8;
  static constexpr int kTilesPerThread = 4;  // fewer do not share out evenly

  int rows() const { return batch_->rows(); }
  int tiles() const { return divideUp(rows(), kTile); }
  int tableOf(const Cache& cache, int row) const { return batch_->tables[row * program_.pools + cache.shape().pool]; }
  // Does all that can fail, since the threads must not throw.
  void prepare(const Instruction& step) {
    for (const int slot : {step.first, step.second, step.output}) {
      if (slot != kNone) slots_[slot].reserve(rows());
    }
    if (step.tensor != kNone) {
      require(tensors_[step.tensor].matrix || tensors_[step.tensor].table, "a tensor has not been uploaded");
    }
    if (step.op == Op::kEmbed) {
      for (const int token : batch_->tokens) {
        require(token >= 0 && token < program_.tensors[step.tensor].rows, "a token has no embedding");
      }
    }
    if (step.cache == kNone) return;
    Cache& cache = caches_[step.cache];
    for (int row = 0; row < rows(); row++) {
      const int last = batch_->positions[row], first = step.op == Op::kStore ? last : firstVisible(last, step.argument);
      require(last >= 0, "a position is negative");
      for (int block = first / kBlock; block <= last / kBlock; block++) {
        cache.provide(batch_->pages.at(tableOf(cache, row) + block), arena_);
      }
    }
  }

  void flush() {
    if (pending_.empty()) return;
    pool_.share(rows(), [&](int begin, int end, int thread) {
      for (int row = begin; row < end; row++) {
        for (const RowWork& item : pending_) (this->*item.work)(*item.step, row, scratch_[thread]);
      }
    });
    pending_.clear();
  }

  void rowOperation(const Instruction& step, int row, Scratch& scratch) {
    const auto x = [&] { return slots_[step.first][row]; };
    const auto z = [&] { return slots_[step.second][row]; };
    const auto y = [&] { return slots_[step.output][row]; };
    const int position = batch_->positions[row];
    const int32_t* numbers = table<int32_t>(step.tensor);
    const TensorShape shape = step.tensor == kNone ? TensorShape{} : program_.tensors[step.tensor];
    int64_t* wide = scratch.wide.data();
    int32_t* spare = scratch.spare.data();
    switch (step.op) {
      case Op::kEmbed:
        return tensors_[step.tensor].matrix->embed(batch_->tokens[row], y());
      case Op::kConstant:
        return rowwise::copy(numbers, shape.exponent, y());
      case Op::kSlice:
        return rowwise::copy(x().digits + step.argument, x().exponent, y());
      case Op::kAdd:
        return rowwise::add(x(), z(), y(), wide);
      case Op::kScale:
        return rowwise::scale(x(), step.constant, y(), wide);
      case Op::kNorm:
        return rowwise::norm(x(), step.argument, step.constant, numbers, shape.exponent, y(), wide, spare);
      case Op::kRope: {
        const auto count = static_cast<int>(shape.bytes / sizeof(uint64_t));
        return rowwise::rope(x(), position, table<uint64_t>(step.tensor), count, y(), wide, spare);
      }
      case Op::kGate:
        return rowwise::gate(x(), z(), numbers, y(), wide);
      case Op::kStore: {
        const Cache& cache = caches_[step.cache];
        return cache.store(x(), z(), batch_->pages[tableOf(cache, row) + position / kBlock], position);
      }
      case Op::kLogits:
        return rowwise::logits(x(), numbers, step.argument, y(), wide);
      case Op::kLinear:
      case Op::kAttention:
        return;
    }
  }

  int16_t* activationTile(const Matrix& matrix, size_t tile) const {
    return activations_.data() + tile * matrix.strips() * kTileStrip;
  }

  int32_t* crossedTile(const Matrix& matrix, size_t tile) const {
    return crossedLists_.data() + tile * matrix.shape().groups() * kTile;
  }

  void narrowInput(const Instruction& step, int row, Scratch& scratch) {
    const Matrix& matrix = *tensors_[step.tensor].matrix;
    const Value x = slots_[step.first][row];
    int16_t* digits = scratch.narrowed.data();
    slots_[step.output][row].exponent =
        limit(narrow(x.digits, x.width, x.exponent, 16, digits) + matrix.shape().exponent);
    std::fill(digits + x.width, digits + matrix.strips() * kStrip, 0);
    putInTile(digits, matrix.strips(), activationTile(matrix, row / kTile), row % kTile);
    if (!usesWinograd()) return;
    const bool isTaken = winograd::takes(row % kTile);
    hasRoom_.data()[row] = !isTaken || winograd::hasRoom(digits, x.width);
    if (isTaken) matrix.crossList(digits, crossedTile(matrix, row / kTile) + row % kTile);
  }

  void linear(const Instruction& step) {
    Tensor& tensor = tensors_[step.tensor];
    const Matrix& matrix = *tensor.matrix;
    activations_.reserve(static_cast<size_t>(tiles()) * matrix.strips() * kTileStrip);
    crossedLists_.reserve(static_cast<size_t>(tiles()) * matrix.shape().groups() * kTile);
    hasRoom_.reserve(rows());
    pending_.push_back({&CpuMachine::narrowInput, &step});
    flush();
    if (ring_) transformActivations(matrix);
    for (Scratch& scratch : scratch_) scratch.widened.reserve(widens() ? matrix.widenedLength() : 0);

    tensor.sums.tensor = step.tensor;
    tensor.sums.inputs.resize(matrix.shape().width);
    pool_.share(1 + matrix.panels(), [&](int begin, int end, int thread) {
      if (begin == 0) sumInputs(matrix, tensor.sums.inputs.data());
      multiplyPanels(matrix, most(begin - 1, 0), end - 1, slots_[step.output], scratch_[thread]);
    });
    for (Scratch& scratch : scratch_) tensor.sums.totals.add(std::exchange(scratch.totals, {}));
  }

  void transformActivations(const Matrix& matrix) {
    const size_t strips = matrix.strips();
    Spectrum* spectra = activationSpectra_.reserve(tiles() * strips);
    for (Scratch& scratch : scratch_) scratch.spectra.reserve(strips);
    pool_.share(tiles(), [&](int begin, int end, int) {
      for (int tile = begin; tile < end; tile++) {
        const int lists = least(kTile, rows() - tile * kTile);
        transformTile(activationTile(matrix, tile), lists, matrix.strips(), spectra + tile * strips);
      }
    });
  }

  // An input is below 2^15, so these sums cannot wrap in fewer than 2^48 rows.
  void sumInputs(const Matrix& matrix, int64_t* sums) const {
    const int width = matrix.shape().width;
    for (int tile = 0; tile < tiles(); tile++) {
      const int lists = least(kTile, rows() - tile * kTile);
      for (int start = 0; start < width; start += kStrip) {
        const int16_t* digits = activationTile(matrix, tile) + tileIndex(0, start);
        int32_t strip[kStrip] = {};
        for (int list = 0; list < lists; list++) {
          UNROLL(1) for (int i = 0; i < kStrip; i++) strip[i] += digits[list * kStrip + i];
        }
        for (int i = 0; i < least(kStrip, width - start); i++) sums[start + i] += strip[i];
      }
    }
  }

  bool widens() const { return !ring_ && tiles() >= kTilesToWiden; }
  bool usesWinograd() const { return winograd_ && widens(); }

  void multiplyPanels(const Matrix& matrix, int begin, int end, const Slot& output, Scratch& scratch) const {
    for (int panel = begin; panel < end; panel++) {
      if (ring_) matrix.transform(panel, scratch.spectra.data());
      if (widens()) matrix.widen(panel, scratch.widened.data());
      if (usesWinograd()) matrix.crossPanel(scratch.widened.data(), scratch.crossedPanel);
      for (int tile = 0; tile < tiles(); tile++) {
        const int lists = least(kTile, rows() - tile * kTile);
        const Matrix::Rows y{output[tile * kTile].digits, output.stride()};
        if (tiles() > 1) matrix.prefetch(least(panel + 1, matrix.panels() - 1), tile, tiles());
        if (ring_) {
          const Spectrum* spectra = activationSpectra_.data() + static_cast<size_t>(tile) * matrix.strips();
          scratch.totals.add(matrix.multiplyRing(panel, scratch.spectra.data(), spectra, lists, y));
        } else if (usesWinograd() &&
                   std::count(&hasRoom_.data()[tile * kTile], &hasRoom_.data()[tile * kTile + lists], true) == kTile) {
          scratch.totals.add(matrix.multiplyWinograd(scratch.widened.data(), scratch.crossedPanel, panel,
                                                     activationTile(matrix, tile), crossedTile(matrix, tile), y));
        } else if (widens()) {
          withLists(lists, [&]<int Lists>() {
            scratch.totals.add(
                matrix.multiplyWidened<Lists>(scratch.widened.data(), panel, activationTile(matrix, tile), y));
          });
        } else {
          withLists(lists, [&]<int Lists>() {
            scratch.totals.add(matrix.multiplyDirect<Lists>(panel, activationTile(matrix, tile), y));
          });
        }
      }
    }
  }

  int headsOf(const Instruction& step) const {
    return slots_[step.first].width() / caches_[step.cache].shape().headWidth;
  }

  // Neighbouring rows of one sequence share tiles. `sharing` query heads read each cached head.
  std::vector<QueryTile> queryTiles(const Cache& cache, int sharing) const {
    std::vector<QueryTile> all;
    for (int begin = 0, end = 0; begin < rows(); begin = end) {
      while (end < rows() && tableOf(cache, end) == tableOf(cache, begin)) end++;
      for (int head = 0; head < cache.shape().heads; head++) {
        for (int start = begin * sharing; start < end * sharing; start += kTile) {
          all.push_back({head, start, least(kTile, end * sharing - start)});
        }
      }
    }
    return all;
  }

  void attention(const Instruction& step) {
    flush();
    const Cache& cache = caches_[step.cache];
    const int width = cache.shape().headWidth, heads = headsOf(step), sharing = heads / cache.shape().heads;
    int32_t* exponents = headExponents_.reserve(static_cast<size_t>(rows()) * heads);
    const std::vector<QueryTile> all = queryTiles(cache, sharing);
    const auto withQueries = [&](const QueryTile& tile, auto use) {
      Query queries[kTile];
      for (int list = 0; list < tile.count; list++) {
        const int row = (tile.start + list) / sharing, head = tile.head * sharing + (tile.start + list) % sharing;
        const Value x = slots_[step.first][row], y = slots_[step.output][row];
        const int position = batch_->positions[row];
        queries[list] = {x.digits + head * width,
                         x.exponent,
                         firstVisible(position, step.argument),
                         position,
                         y.digits + head * width,
                         exponents + row * heads + head};
      }
      use(std::span<const Query>(queries, tile.count), batch_->pages.data() + tableOf(cache, tile.start / sharing));
    };
    const int furthest = std::ranges::max(batch_->positions);
    if (std::ssize(all) < kTilesPerThread * std::ssize(scratch_) && scratch_.size() > 1 && furthest >= 2 * kChunk) {
      attendApart(cache, all, withQueries);
    } else {
      pool_.each(all, [&](const QueryTile& tile, int thread) {
        withQueries(tile, [&](auto queries, const int32_t* pages) {
          scratch_[thread].attention->run(cache, tile.head, pages, queries, ring_);
        });
      });
    }
    pending_.push_back({&CpuMachine::mergeHeads, &step});
  }

  // Too few tiles for the threads, on long sequences: each chunk of each is an item.
  template <class WithQueries>
  void attendApart(const Cache& cache, std::vector<QueryTile> all, WithQueries withQueries) {
    struct Item {
      int chunk, partial;
      const QueryTile* tile;
    };
    std::vector<Item> items;
    size_t lists = 0;
    for (QueryTile& tile : all) {
      tile.partial = static_cast<int>(items.size()) * kTile;
      withQueries(tile, [&](auto queries, auto) {
        for (int chunk = Attention::firstChunk(queries), end = Attention::endChunk(queries); chunk < end;
             chunk++, lists += tile.count) {
          items.push_back({chunk, static_cast<int>(items.size()) * kTile, &tile});
        }
      });
    }
    Partial* partials = partials_.reserve(items.size() * kTile);
    int64_t* numerators = partialNumerators_.reserve(lists * cache.paddedWidth());
    for (const Item& item : items) {
      for (int list = 0; list < item.tile->count; list++, numerators += cache.paddedWidth())
        partials[item.partial + list].numerators = numerators;
    }
    // A page holds every head, so this is the order of memory.
    std::ranges::stable_sort(items, {}, &Item::chunk);
    pool_.each(items, [&](const Item& item, int thread) {
      withQueries(*item.tile, [&](auto queries, const int32_t* pages) {
        scratch_[thread].attention->runApart(cache, item.tile->head, pages, queries, ring_, item.chunk,
                                             partials + item.partial);
      });
    });
    pool_.each(all, [&](const QueryTile& tile, int thread) {
      withQueries(
          tile, [&](auto queries, auto) { scratch_[thread].attention->join(cache, queries, partials + tile.partial); });
    });
  }

  void mergeHeads(const Instruction& step, int row, Scratch&) {
    merge(slots_[step.output][row], caches_[step.cache].shape().headWidth, headExponents_.data() + row * headsOf(step));
  }

  const bool ring_, winograd_;
  const Batch* batch_ = nullptr;
  std::vector<Scratch> scratch_;
  std::vector<RowWork> pending_;
  Buffer<int16_t> activations_;
  Buffer<Spectrum> activationSpectra_;
  Buffer<int32_t> crossedLists_, headExponents_;
  Buffer<bool> hasRoom_;
  Buffer<Partial> partials_;
  Buffer<int64_t> partialNumerators_;
};

std::unique_ptr<Machine> open(Program program, Options options) {
  return std::make_unique<CpuMachine>(std::move(program), options);
}
