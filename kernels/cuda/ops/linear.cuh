// `linear`, on inputs that rowwise.cuh has narrowed. One kernel shares out the work and rounds the totals; a method
// says how a warp multiplies, and how much it takes on.
#pragma once

#include "products.cuh"
#include "rowwise.cuh"

namespace tallystick::cuda {

struct LinearWork {
  Matrix matrix;
  Lists inputs;
  int lists;
  Slot y;
  int64_t* totalSum;  // the seal's, in 128 bits: the low word and the high one
};

// What one warp multiplies: some panels, by some tiles, in every `step`th stretch. Past the end it repeats the last
// panel or list, and those results are dropped.
struct Share {
  const LinearWork& work;
  int firstPanel, firstList, firstStretch, step;

  __device__ int panel(int index) const { return least(firstPanel + index, work.matrix.panels - 1); }
  __device__ int stretches() const { return work.matrix.strips / kStretch; }
  __device__ Tile tile(int index) const {
    const int first = least(firstList + index * kTile, work.lists - 1);
    return {work.inputs, first, least(kTile, work.lists - first)};
  }
};

// A warp takes Panels by Tiles, and has Ahead stretches on their way from memory. A block has Down by Across such
// parts, and Split warps share the columns of each.
template <int Panels, int Tiles, int Ahead, int Down, int Across, int Split>
struct Shape {
  static constexpr int kPanels = Panels, kTiles = Tiles, kAhead = Ahead, kDown = Down, kAcross = Across, kSplit = Split;
  static constexpr int kThreads = Down * Across * Split * kWarp, kLists = Across * Tiles * kTile;
  using Totals = int64_t[Panels][Tiles][kPlaces];
};

// With few lists the time goes into reading the weights, so as many warps as possible must be reading.
using FewLists = Shape<1, 1, 3, 1, 1, 8>;
using ManyLists = Shape<2, 3, 2, 4, 2, 1>;

template <class Sum>
struct Plain : FewLists {
  __device__ static void multiply(const Share& share, Totals& totals) {
    const Tile tile = share.tile(0);
    forPlaces(totals[0][0], tile.count, [&](int row, int list) {
      Sum sum;
      for (int stretch = share.firstStretch; stretch < share.stretches(); stretch += share.step) {
        const int end = least((stretch + 1) * kStretch * kStrip, share.work.matrix.shape.width);
        for (int start = stretch * kStretch * kStrip; start < end; start += kStrip) {
          sum.add([&](int i) { return share.work.matrix.weight(share.panel(0) * kPanel + row, start + i); },
                  [&](int i) { return tile.lists.get(tile.first + list, start + i); });
        }
      }
      return sum.total();
    });
  }
};

// For one list. Each lane multiplies the sixteen codes that it has read, and `gather` adds up the lanes of a row.
struct Dp4a {
  template <bool Signed>
  __device__ static void multiply(int32_t (&sums)[kPlaces], Fragment codes, uint32_t first, uint32_t last) {
    sums[0] = ptx::dp4a<Signed>(codes.z, last, ptx::dp4a<Signed>(codes.x, first, sums[0]));
    sums[2] = ptx::dp4a<Signed>(codes.w, last, ptx::dp4a<Signed>(codes.y, first, sums[2]));
  }
  __device__ static void gather(int64_t (&totals)[kPlaces]) {
    totals[0] = Warp::reduce<4>(totals[0], Plus{});
    totals[2] = Warp::reduce<4>(totals[2], Plus{});
  }
};

struct TensorCores {
  template <bool Signed>
  __device__ static void multiply(int32_t (&sums)[kPlaces], Fragment codes, uint32_t first, uint32_t last) {
    multiplyStrip<true, Signed>(sums, codes, first, last);
  }
  __device__ static void gather(int64_t (&)[kPlaces]) {}
};

// An int16 input takes two int8 passes. A group's sum is below 2^29, and is scaled into 64 bits.
template <class Bytes, class Shape>
struct Tuned : Shape {
  using typename Shape::Totals;

  // A group that is wider than a stretch is scaled in parts.
  __device__ static void multiply(const Share& share, Totals& totals) {
    const TensorShape& shape = share.work.matrix.shape;
    if (shape.group == kStrip) {
      shape.hasLevels ? multiplyIn<kStretch, true>(share, totals) : multiplyIn<kStretch, false>(share, totals);
    } else {
      shape.hasLevels ? multiplyIn<1, true>(share, totals) : multiplyIn<1, false>(share, totals);
    }
    Bytes::gather(totals[0][0]);
  }

 private:
  // A lane's part of one stretch, which holds this many groups.
  template <int Groups, bool HasLevels>
  struct Operands {
    static constexpr int kStored = HasLevels ? 1 : kStretch;
    Fragment codes[Shape::kPanels][kStored], inputs[Shape::kTiles][kStretch];
    ScalePair scales[Shape::kPanels][Groups];
  };

  // Where they start.
  struct Sources {
    const LinearWork& work;
    const Fragment* codes[Shape::kPanels];
    const ScalePair* scales[Shape::kPanels];
    uint32_t inputs[Shape::kTiles];  // offsets, to save registers

    __device__ explicit Sources(const Share& share) : work(share.work) {
      for (int panel = 0; panel < Shape::kPanels; panel++) {
        codes[panel] = work.matrix.panel(share.panel(panel)) + laneIndex();
        scales[panel] = work.matrix.group(share.panel(panel), 0) + laneIndex() / 4;
      }
      for (int tile = 0; tile < Shape::kTiles; tile++)
        inputs[tile] = static_cast<uint32_t>(share.tile(tile).own() - work.inputs.data);
    }

    template <int Groups, bool HasLevels>
    __device__ void load(int stretch, Operands<Groups, HasLevels>& to) const {
      const int groupShift = work.matrix.shape.group > kStretch * kStrip;
      const int fragment = stretch * kStretch * kWarp, pair = (stretch >> groupShift) * Groups * 8;
#pragma unroll
      for (int strip = 0; strip < kStretch; strip++) {
#pragma unroll
        for (int panel = 0; panel < Shape::kPanels; panel++) {
          if (strip < to.kStored)
            to.codes[panel][strip] = __ldg(codes[panel] + stretch * to.kStored * kWarp + strip * kWarp);
          if (strip < Groups) to.scales[panel][strip] = (scales[panel] + pair)[strip * 8];
        }
#pragma unroll
        for (int tile = 0; tile < Shape::kTiles; tile++)
          to.inputs[tile][strip] = __ldg(work.inputs.data + (inputs[tile] + fragment) + strip * kWarp);
      }
    }
  };

  template <int Groups, bool HasLevels>
  __device__ static void multiplyIn(const Share& share, Totals& totals) {
    const Sources sources(share);
    const int end = share.stretches(), round = Shape::kAhead * share.step;
    Operands<Groups, HasLevels> ahead[Shape::kAhead] = {};
    for (int start = share.firstStretch - round; start < end; start += round) {
#pragma unroll
      for (int k = 0; k < Shape::kAhead; k++) {
        const int stretch = start + k * share.step;
        if (stretch >= 0 && stretch < end) accumulate(share.work.matrix.shape, ahead[k], totals);
        if (stretch + round < end) sources.load(stretch + round, ahead[k]);
      }
    }
  }

  template <int Groups, bool HasLevels>
  __device__ static void accumulate(const TensorShape& shape, const Operands<Groups, HasLevels>& from, Totals& totals) {
    const auto codesOf = [&](int panel, int strip) {
      const Fragment stored = from.codes[panel][strip % from.kStored];
      if (!HasLevels) return stored;
      return strip == 0 ? lookUp(shape, stored.x, stored.y) : lookUp(shape, stored.z, stored.w);
    };
#pragma unroll
    for (int item = 0; item < Shape::kPanels * Shape::kTiles * Groups; item++) {
      const int panel = item % Shape::kPanels, tile = item / Shape::kPanels % Shape::kTiles;
      const int group = item / (Shape::kPanels * Shape::kTiles);
      int32_t high[kPlaces] = {}, low[kPlaces] = {};
#pragma unroll
      for (int strip = group; strip < group + kStretch / Groups; strip++) {
        const Fragment codes = codesOf(panel, strip), inputs = from.inputs[tile][strip];
        Bytes::template multiply<true>(high, codes, inputs.x, inputs.y);
        Bytes::template multiply<false>(low, codes, inputs.z, inputs.w);
      }
#pragma unroll
      for (int place = 0; place < kPlaces; place++) {
        totals[panel][tile][place] += int64_t{256 * high[place] + low[place]} * from.scales[panel][group].of(place / 2);
      }
    }
  }
};

// Leaves the sums of all the block's warps with the first.
template <int Warps>
__device__ void addSplits(int64_t (&totals)[kPlaces]) {
  __shared__ int64_t parts[Warps][kPlaces][kWarp];
  for (int place = 0; place < kPlaces; place++) parts[warpIndex()][place][laneIndex()] = totals[place];
  __syncthreads();
  if (warpIndex() > 0) return;
  for (int warp = 1; warp < Warps; warp++) {
    for (int place = 0; place < kPlaces; place++) totals[place] += parts[warp][place][laneIndex()];
  }
}

// Rounds a lane's places into the output, and returns their sum.
__device__ inline int64_t finish(const LinearWork& work, int panel, int firstList, const int64_t (&totals)[kPlaces]) {
  int64_t sum = 0;
#pragma unroll
  for (int place = 0; place < kPlaces; place++) {
    const int row = panel * kPanel + rowOfPlace(place), list = firstList + listOfPlace(place);
    if (row >= work.matrix.shape.rows || list >= work.lists) continue;
    work.y[list].digits[row] = static_cast<int32_t>(saturate(roundSmall(totals[place], work.matrix.shifts[row]), 32));
    sum += totals[place];
  }
  return sum;
}

// Whoever makes the low word wrap sees it do so, and carries.
__device__ inline void addToSeal(int64_t* words, int64_t term) {
  WideSum sum;
  sum.add(term);
  sum = Warp::reduce(sum, Plus{});
  if (laneIndex() > 0) return;
  const bool carries = addAtomically(words, sum.low) + sum.low < sum.low;
  addAtomically(words + 1, sum.high + carries);
}

template <class Method>
size_t linearBlocks(const LinearWork& work) {
  return size_t{1} * divideUp(work.lists, Method::kLists) *
         divideUp(work.matrix.panels, Method::kDown * Method::kPanels);
}

// Neighbouring blocks read the same weights, so each comes from memory once and then from the L2 cache.
template <class Method>
__global__ void __launch_bounds__(Method::kThreads) linear(const __grid_constant__ LinearWork work) {
  const int block = static_cast<int>(blockIdx.x), across = divideUp(work.lists, Method::kLists);
  const int part = warpIndex() / Method::kSplit;
  const Share share{work, (block / across * Method::kDown + part / Method::kAcross) * Method::kPanels,
                    (block % across * Method::kAcross + part % Method::kAcross) * Method::kTiles * kTile,
                    warpIndex() % Method::kSplit, Method::kSplit};
  if (share.firstPanel >= work.matrix.panels || share.firstList >= work.lists) return;
  typename Method::Totals totals = {};
  Method::multiply(share, totals);
  if constexpr (Method::kSplit > 1) {
    addSplits<Method::kSplit>(totals[0][0]);
    if (warpIndex() > 0) return;
  }
  int64_t sum = 0;  // of at most 32 totals, each below 2^54
#pragma unroll
  for (int panel = 0; panel < Method::kPanels; panel++) {
#pragma unroll
    for (int tile = 0; tile < Method::kTiles; tile++) {
      sum += finish(work, share.firstPanel + panel, share.firstList + tile * kTile, totals[panel][tile]);
    }
  }
  addToSeal(work.totalSum, sum);
}

}  // namespace tallystick::cuda
