// Runs a range of instructions on a batch. Steps that stay within a row are gathered into one launch, and the
// launches for a small batch are replayed as a graph.
#include "ops/attention.cuh"
#include "ops/linear.cuh"
#include "pages.cuh"
#include "state.cuh"

namespace tallystick::cuda {
namespace {

// Up to this many rows, time goes into latency and into reading the weights, not into arithmetic.
constexpr int kFewRows = 32;
// The most numerators that split attention may keep.
constexpr size_t kMostPartials = size_t{1} << 25;

class CudaMachine final : public State {
 public:
  CudaMachine(Program program, Options options)
      : State(std::move(program)),
        options_(options),
        pages_(device_, program_),
        lists_(device_),
        partExponents_(device_),
        numerators_(device_),
        scales_(device_) {
    for (const Instruction& step : program_.instructions) {
      if (step.op == Op::kNorm) mostParts_ = most(mostParts_, slot(step.first).width / step.argument);
      if (step.op == Op::kAttention) mostParts_ = most(mostParts_, headsOf(step));
    }
  }

  void run(int from, int to, const Batch& batch) override {
    require(from >= 0 && from <= to && to <= std::ssize(program_.instructions), "the range lies outside the program");
    if (from == to || batch.rows() == 0) return;
    const auto steps = std::span(program_.instructions).subspan(from, to - from);
    rows_ = pages_.send(batch, windowsOf(steps));
    partExponents_.reserve(static_cast<size_t>(rows_.count) * mostParts_);
    // All that the launches depend on, besides addresses.
    std::vector<int> key{from, to, rows_.count};
    for (const Instruction& step : steps) {
      prepare(step, batch);
      if (step.op == Op::kAttention) key.push_back(splitsOf(step));
    }
    if (options_.graphs && rows_.count <= kFewRows) {
      device_.launchGraph(key, [&] { enqueue(steps); });
    } else {
      enqueue(steps);
    }
    device_.finish();
  }

  void readPage(int cache, int page, std::span<int32_t> numbers) override { pages_.read(cache, page, numbers); }

 private:
  int headWidthOf(const Instruction& step) const { return program_.caches[step.cache].headWidth; }
  int headsOf(const Instruction& step) const { return slot(step.first).width / headWidthOf(step); }

  std::vector<int> windowsOf(std::span<const Instruction> steps) const {
    std::vector<int> windows(program_.pools);
    for (const Instruction& step : steps) {
      if (step.cache == kNone) continue;
      int& window = windows[program_.caches[step.cache].pool];
      window = most(window, step.op == Op::kStore ? 1 : step.argument);
    }
    return windows;
  }

  // A power of two, so that one graph serves many positions.
  int splitsOf(const Instruction& step) const {
    if (rows_.count > kFewRows) return 1;
    const size_t splits = std::bit_ceil<size_t>(pages_.chunks(step.argument));
    return splits * rows_.count * slot(step.first).width <= kMostPartials ? static_cast<int>(splits) : 1;
  }

  // Checks a step and takes its memory, since neither can happen while a graph is captured.
  void prepare(const Instruction& step, const Batch& batch) {
    for (const int index : {step.first, step.second, step.output}) {
      if (index != kNone) reserveSlot(index, rows_.count);
    }
    require(step.tensor == kNone || isUploaded(step.tensor), "a tensor has not been uploaded");
    if (step.op == Op::kEmbed) {
      for (const int token : batch.tokens) {
        require(token >= 0 && token < program_.tensors[step.tensor].rows, "a token has no embedding");
      }
    } else if (step.op == Op::kLinear) {
      lists_.reserve(Lists::fragments(rows_.count, matrix(step.tensor).strips));
      multiplied_.insert(step.tensor);
    } else if (step.op == Op::kAttention) {
      const size_t queries = static_cast<size_t>(rows_.count) * headsOf(step), partials = queries * splitsOf(step);
      lists_.reserve(Lists::fragments(queries, HeadPage::keyStrips(headWidthOf(step))));
      numerators_.reserve(partials * headWidthOf(step));
      scales_.reserve(partials);
    }
  }

  void enqueue(std::span<const Instruction> steps) {
    pending_.rows = rows_;
    pending_.partExponents = {partExponents_.data(), mostParts_};
    pending_.lists = lists_.data();
    pending_.count = 0;
    for (const Instruction& step : steps) {
      if (step.op != Op::kLogits) addRowStep(step, false);
      if (step.op == Op::kLinear) launchLinear(step);
      if (step.op == Op::kAttention) launchAttention(step);
      if (step.op == Op::kLogits) launchLogits(step);
    }
    flush();
  }

  void addRowStep(const Instruction& step, bool merges) {
    const bool hasMatrix = step.op == Op::kEmbed || step.op == Op::kLinear;
    pending_.steps[pending_.count++] = RowStep{.op = step.op,
                                               .merges = merges,
                                               .argument = step.argument,
                                               .constant = step.constant,
                                               .x = slot(step.first),
                                               .z = slot(step.second),
                                               .y = slot(step.output),
                                               .table = table(step.tensor),
                                               .matrix = hasMatrix ? matrix(step.tensor) : Matrix(),
                                               .cache = step.cache == kNone ? Cache() : pages_.cache(step.cache),
                                               .inputSums = hasMatrix ? inputSums(step.tensor) : nullptr};
    if (!options_.fusion || pending_.count == kMostRowSteps) flush();
  }

  void flush() {
    if (pending_.count == 0) return;
    int widest = 0;
    for (const RowStep& step : std::span(pending_.steps, pending_.count)) {
      widest = most(widest, step.op == Op::kLinear ? step.x.width : most(step.x.width, step.y.width));
    }
    const int threads = threadsFor(widest / 2, rows_.count <= kFewRows ? kMostRowThreads : kMostRowThreads / 2);
    device_.launch(rowwise, {static_cast<size_t>(rows_.count), threads}, pending_);
    pending_.count = 0;
  }

  void launchLinear(const Instruction& step) {
    flush();
    const Matrix weights = matrix(step.tensor);
    const LinearWork work{
        weights, {lists_.data(), weights.strips}, rows_.count, slot(step.output), totalSum(step.tensor)};
    if (options_.ring) return launchLinear<Plain<RingSum>>(work);
    if (options_.dp4a && rows_.count == 1) return launchLinear<Tuned<Dp4a, FewLists>>(work);
    if (!options_.tensorLinear) return launchLinear<Plain<DirectSum>>(work);
    if (rows_.count <= kFewRows) return launchLinear<Tuned<TensorCores, FewLists>>(work);
    launchLinear<Tuned<TensorCores, ManyLists>>(work);
  }

  template <class Method>
  void launchLinear(const LinearWork& work) {
    device_.launch(linear<Method>, {linearBlocks<Method>(work), Method::kThreads}, work);
  }

  void launchAttention(const Instruction& step) {
    flush();
    const Cache& cache = pages_.cache(step.cache);
    const AttentionWork work{.rows = rows_,
                             .cache = cache,
                             .queries = {lists_.data(), HeadPage::keyStrips(headWidthOf(step))},
                             .exponents = pending_.partExponents,
                             .sharing = headsOf(step) / cache.shape.heads,
                             .window = step.argument,
                             .splits = splitsOf(step),
                             .numerators = numerators_.data(),
                             .scales = scales_.data(),
                             .y = slot(step.output)};
    const size_t rows = rows_.count;
    void (*kernel)(AttentionWork) = attention<PlainDots<DirectSum>>;
    if (options_.tensorAttention) kernel = attention<TensorDots>;
    if (options_.ring) kernel = attention<PlainDots<RingSum>>;
    device_.launch(kernel, {rows * work.blocksPerRow() * cache.shape.heads, kAttentionThreads, work.splits}, work);
    device_.launch(finishHeads, {rows * headsOf(step), threadsFor(headWidthOf(step), 256)}, work);
    addRowStep(step, true);
  }

  void launchLogits(const Instruction& step) {
    flush();
    const Slot x = slot(step.first);
    const LogitsWork work{x, slot(step.output), static_cast<const int32_t*>(table(step.tensor).data), step.argument};
    device_.launch(logits, {static_cast<size_t>(rows_.count) * piecesOf(x), threadsFor(x.width / 4, 256)}, work);
  }

  const Options options_;
  Pages pages_;
  Buffer<Fragment> lists_;  // `linear`'s inputs, or `attention`'s queries
  Buffer<int32_t> partExponents_;
  Buffer<int64_t> numerators_;
  Buffer<Scales> scales_;
  int mostParts_ = 1;
  Rows rows_{};
  RowWork pending_{};
};

}  // namespace

Gpu findGpu() { return Device::find(); }

std::unique_ptr<Machine> open(Program program, Options options) {
  return std::make_unique<CudaMachine>(std::move(program), options);
}

}  // namespace tallystick::cuda
