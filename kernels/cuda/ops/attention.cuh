// `attention`, on queries that rowwise.cuh has fitted. A block takes up to 16 queries that read the same cached head
// of the same sequence. It either passes once over all their chunks, folding as it goes, or, when a batch has too few
// rows to fill the GPU, takes a single chunk and leaves the folding to `finishHeads`.
#pragma once

#include "products.cuh"
#include "rowwise.cuh"

namespace tallystick::cuda {

constexpr int kQueries = 2 * kTile;
constexpr int kAttentionThreads = 256;

struct AttentionWork {
  Rows rows;
  Cache cache;
  Lists queries;
  PartExponents exponents;  // of the fitted queries, and then of the results
  int sharing, window;      // `sharing` query heads read each cached head
  int splits;               // 1 for a single pass
  int64_t* numerators;      // for each query and split
  Scales* scales;
  Slot y;

  HOST_DEVICE int blocksPerRow() const { return divideUp(sharing, kQueries); }
  __device__ Visible visible(int row) const { return Visible::from(rows[row].position, window); }
};

// int16 by int16 takes four int8 passes. The parts may wrap, since their sum fits 32 bits.
struct TensorDots {
  static constexpr int kResident = 3;  // blocks on a multiprocessor, which sets the budget of registers

  __device__ static void multiply(WidePanel panel, Tile tile, int strips, int32_t (&dots)[kPlaces]) {
    int32_t high[kPlaces] = {}, middle[kPlaces] = {}, low[kPlaces] = {};
#pragma unroll 2
    for (int strip = 0; strip < strips; strip++) {
      const Fragment panelHigh = panel.high(strip), panelLow = panel.low(strip), lists = tile.own()[strip * kWarp];
      multiplyStrip<true, true>(high, panelHigh, lists.x, lists.y);
      multiplyStrip<true, false>(middle, panelHigh, lists.z, lists.w);
      multiplyStrip<false, false>(low, panelLow, lists.z, lists.w);
      multiplyStrip<false, true>(middle, panelLow, lists.x, lists.y);
    }
    for (int place = 0; place < kPlaces; place++) {
      dots[place] = static_cast<int32_t>(65536u * high[place] + 256u * middle[place] + low[place]);
    }
  }
};

template <class Sum>
struct PlainDots {
  static constexpr int kResident = 1;

  __device__ static void multiply(WidePanel panel, Tile tile, int strips, int32_t (&dots)[kPlaces]) {
    forPlaces(dots, tile.count, [&](int row, int list) {
      Sum sum;
      for (int start = 0; start < strips * kStrip; start += kStrip) {
        sum.add([&](int i) { return panel.get(row, start + i); },
                [&](int i) { return tile.lists.get(tile.first + list, start + i); });
      }
      return sum.total();
    });
  }
};

constexpr int kBlocks = kChunk / kBlock;
constexpr int kPerLane = kChunk / kWarp;

// What the three stages of a chunk hand on.
struct ChunkState {
  // What to do with one query's sums.
  struct Target {
    int64_t* numerators;  // null if it cannot see this chunk
    bool isFirst;
    Fold fold;
    int shifts[kBlocks];
  };

  int32_t dots[kQueries][kWarp][kPerLane + 1];  // the spare number puts each lane's run in other banks
  Fragment weights[kQueries / kTile * (kChunk / kStrip) * kWarp];
  Target targets[kQueries];
};

template <class Dots>
class Attention {
 public:
  // The queries are `count` of those that read `head`, from `start` on, counted row by row.
  __device__ Attention(const AttentionWork& work, ChunkState& state, int head, int start, int count)
      : work_(work), state_(state), head_(head), start_(start), count_(count) {}

  __device__ void run() {
    const Visible own = work_.visible(rowOf(laneIndex() % count_));
    const int first = -Warp::reduce(-own.first, Most{}) / kChunk + static_cast<int>(blockIdx.y);
    const int last = work_.splits > 1 ? first : Warp::reduce(own.last, Most{}) / kChunk;
    for (chunk_ = first; chunk_ <= last; chunk_++) {
      int seen = 0;
      for (int block = 0; block < kBlocks; block++)
        seen |= own.meets(chunk_ * kChunk + block * kBlock, kBlock) << block;
      seenBlocks_ = Warp::reduce(seen, Either{});
      if (seenBlocks_ == 0) continue;
      score();
      __syncthreads();
      for (int query = warpIndex(); query < count_; query += warpCount()) weigh(query);
      __syncthreads();
      gather();
    }
  }

 private:
  __device__ int rowOf(int query) const { return (start_ + query) / work_.sharing; }
  __device__ int listOf(int query) const { return head_ * work_.rows.count * work_.sharing + start_ + query; }
  __device__ int width() const { return work_.cache.shape.headWidth; }
  __device__ bool isSeen(int block) const { return seenBlocks_ >> block & 1; }
  __device__ HeadPage page(int block) const {
    return work_.cache.at(work_.rows, rowOf(0), chunk_ * kBlocks + block, head_);
  }
  __device__ Lists weights(int block) const {
    return {state_.weights + block * (kBlock / kStrip) * kWarp, kChunk / kStrip};
  }

  // A warp takes a panel of keys at a time.
  __device__ void score() const {
    for (int j = warpIndex() * kPanel; j < kChunk; j += warpCount() * kPanel) {
      if (!isSeen(j / kBlock)) continue;
      const WidePanel keys = page(j / kBlock).keys(j % kBlock / kPanel);
      for (int query = 0; query < count_; query += kTile) {
        int32_t dots[kPlaces] = {};
        Dots::multiply(keys, {work_.queries, listOf(query), least(kTile, count_ - query)}, work_.queries.strips, dots);
#pragma unroll
        for (int place = 0; place < kPlaces; place++) {
          const int position = j + rowOfPlace(place);
          state_.dots[query + listOfPlace(place)][position / kPerLane][position % kPerLane] = dots[place];
        }
      }
    }
  }

  // A warp turns one query's dot products into its weights. A lane has eight positions, so eight lanes are a block.
  __device__ void weigh(int query) const {
    constexpr int64_t kHidden = -(int64_t{1} << 60);
    const int row = rowOf(query), start = laneIndex() * kPerLane, block = start / kBlock;
    const Visible visible = work_.visible(row);
    const int base = -(work_.exponents[row][head_ * work_.sharing + (start_ + query) % work_.sharing] + 12);
    const PositionExponents* exponents = isSeen(block) ? page(block).exponents() + start % kBlock : nullptr;
    int64_t n[kPerLane], b = kHidden, a = kHidden;
    int32_t m[kPerLane], valueExponents[kPerLane];
#pragma unroll
    for (int i = 0; i < kPerLane; i++) {
      n[i] = kHidden;
      m[i] = valueExponents[i] = 0;
      if (!visible.meets(chunk_ * kChunk + start + i, 1)) continue;
      const PositionExponents kept = exponents[i];
      const int64_t score = roundSaturating(state_.dots[query][laneIndex()][i], base - kept.key, 53);
      n[i] = score >> 12;
      m[i] = power(static_cast<int32_t>(score & 4095)) << 8;
      valueExponents[i] = kept.value;
      b = most(b, n[i]);
      a = most(a, n[i] + kept.value);
    }
    b = Warp::reduce(b, Most{});
    a = Warp::reduce(a, Most{});

    uint32_t denominator = 0;  // below 2^8 * 2^24
    int32_t blockSum = 0;      // below 2^30
#pragma unroll
    for (int i = 0; i < kPerLane; i++) {
      denominator += lower(m[i], b - n[i]);
      m[i] = lower(m[i], a - n[i] - valueExponents[i]);
      blockSum += m[i];
    }
    denominator = Warp::reduce(denominator, Plus{});
    const int shift = blockShift(Warp::reduce<kBlock / kPerLane>(blockSum, Plus{}));
#pragma unroll
    for (int i = 0; i < kPerLane; i++) m[i] = blockWeight(m[i], shift);
    weights(0).put(query, start, m);
    if (start % kBlock == 0) state_.targets[query].shifts[block] = shift;
    if (start == 0) aim(query, visible, {a, b, denominator});
  }

  __device__ void aim(int query, Visible visible, Scales added) const {
    ChunkState::Target& target = state_.targets[query];
    target.numerators = nullptr;
    if (!visible.meets(chunk_ * kChunk, kChunk)) return;
    const int earlier = chunk_ - visible.first / kChunk;
    const size_t partial = static_cast<size_t>(listOf(query)) * work_.splits + (work_.splits > 1 ? earlier : 0);
    target.numerators = work_.numerators + partial * width();
    target.isFirst = work_.splits > 1 || earlier == 0;
    Scales scales = target.isFirst ? noScales() : work_.scales[partial];
    target.fold = scales.fold(added);
    work_.scales[partial] = scales;
  }

  // A warp takes a panel of the values' columns at a time, and the same one in every chunk.
  __device__ void gather() const {
    for (int panel = warpIndex(); panel < HeadPage::valuePanels(width()); panel += warpCount()) {
      for (int query = 0; query < count_; query += kTile) gather(panel, query, least(kTile, count_ - query));
    }
  }

  __device__ void gather(int panel, int firstQuery, int count) const {
    const ChunkState::Target* targets = state_.targets + firstQuery;
    int64_t sums[kPlaces] = {};
    for (int block = 0; block < kBlocks; block++) {
      if (!isSeen(block)) continue;
      int32_t dots[kPlaces] = {};
      Dots::multiply(page(block).values(panel), {weights(block), firstQuery, count}, kBlock / kStrip, dots);
#pragma unroll
      for (int place = 0; place < kPlaces; place++) {
        if (listOfPlace(place) < count)
          sums[place] += int64_t{dots[place]} << targets[listOfPlace(place)].shifts[block];
      }
    }
#pragma unroll
    for (int place = 0; place < kPlaces; place++) {
      const int column = panel * kPanel + rowOfPlace(place);
      const ChunkState::Target& target = targets[listOfPlace(place)];
      if (listOfPlace(place) >= count || column >= width() || !target.numerators) continue;
      target.numerators[column] = target.fold(target.isFirst ? 0 : target.numerators[column], sums[place]);
    }
  }

  const AttentionWork& work_;
  ChunkState& state_;
  const int head_, start_, count_;
  int chunk_ = 0, seenBlocks_ = 0;
};

// The grid has blocks enough for every row to be its own run, so its size does not depend on the runs. A longer run
// packs its queries into its first blocks, and the others have nothing to do.
template <class Dots>
__global__ void __launch_bounds__(kAttentionThreads, Dots::kResident)
    attention(const __grid_constant__ AttentionWork work) {
  __shared__ ChunkState state;
  const int heads = work.cache.shape.heads, index = static_cast<int>(blockIdx.x / heads);
  const Row row = work.rows[index / work.blocksPerRow()];
  const int start = row.runStart * work.sharing + (index - row.runStart * work.blocksPerRow()) * kQueries;
  const int count = least(kQueries, row.runEnd * work.sharing - start);
  if (count > 0) Attention<Dots>(work, state, static_cast<int>(blockIdx.x % heads), start, count).run();
}

// A block folds one query's splits, in order, and divides.
__global__ void finishHeads(const __grid_constant__ AttentionWork work) {
  const int width = work.cache.shape.headWidth, heads = work.y.width / width;
  const int row = static_cast<int>(blockIdx.x / heads), head = static_cast<int>(blockIdx.x % heads);
  const Visible visible = work.visible(row);
  const int splits = work.splits > 1 ? visible.last / kChunk - visible.first / kChunk + 1 : 1;
  const size_t first = static_cast<size_t>(listOfQuery(row, head, work.rows.count, work.sharing)) * work.splits;
  int64_t* numerators = work.numerators + first * width;

  // A thread that has no column still needs the scales.
  Scales scales = noScales();
  for (int column = Block::rank(); column < most(width, Block::size()); column += Block::size()) {
    const bool isReal = column < width;
    int64_t sum = 0;
    scales = noScales();
    for (int split = 0; split < splits; split++) {
      sum = scales.fold(work.scales[first + split])(sum, isReal ? numerators[split * width + column] : 0);
    }
    if (isReal) numerators[column] = sum;
  }
  const int exponent = divide<Block>(
      width, [&](int i) { return numerators[i]; }, scales.exponent(), reciprocal(scales.denominator, 0),
      work.y[row].digits + head * width);
  if (Block::rank() == 0) work.exponents[row][head] = exponent;
}

}  // namespace tallystick::cuda
