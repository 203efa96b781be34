// `attention` for a tile of query heads that read the same cached head of the same sequence, in one pass over it.
#pragma once

#include "cache.h"
#include "spectrum.h"

struct Query {
  const int32_t* digits;
  int exponent;
  int first, last;  // the visible positions
  int32_t *result, *resultExponent;
};

// What one chunk adds to one query's sums, if that chunk is computed apart.
struct Partial {
  Scales scales;
  int64_t* numerators;
};

class Attention {
 public:
  static int firstChunk(std::span<const Query> queries) {
    return std::ranges::min(queries, {}, &Query::first).first / kChunk;
  }
  static int endChunk(std::span<const Query> queries) {
    return std::ranges::max(queries, {}, &Query::last).last / kChunk + 1;
  }

  // `pages` is the sequence's page table.
  void run(const Cache& cache, int head, const int32_t* pages, std::span<const Query> queries, bool ring) {
    begin(cache, queries, ring);
    sumChunks([&](int index) {
      chunk(cache, head, pages, index * kChunk);
      return [&](int list) { return Partial{scales_[list], chunkSums_[list]}; };
    });
  }

  // Computes one chunk, so that many threads can share a long sequence. `partials` has one for each query.
  void runApart(const Cache& cache, int head, const int32_t* pages, std::span<const Query> queries, bool ring,
                int index, Partial* partials) {
    begin(cache, queries, ring);
    chunk(cache, head, pages, index * kChunk);
    for (int list = 0; list < lists_; list++) {
      partials[list].scales = scales_[list];
      std::copy_n(chunkSums_[list], width_, partials[list].numerators);
    }
  }

  // `partials` has kTile for each chunk, from the first on.
  void join(const Cache& cache, std::span<const Query> queries, const Partial* partials) {
    begin(cache, queries, false);
    sumChunks([&, first = firstChunk(queries)](int index) {
      return [=](int list) { return partials[(index - first) * kTile + list]; };
    });
  }

 private:
  static constexpr int kBlocks = kChunk / kBlock, kBlockStrips = kBlock / kStrip;

  bool sees(int list, int start, int count) const {
    return queries_[list].first < start + count && queries_[list].last >= start;
  }

  void begin(const Cache& cache, std::span<const Query> queries, bool ring) {
    width_ = cache.shape().headWidth;
    paddedWidth_ = cache.paddedWidth();
    queries_ = queries;
    lists_ = static_cast<int>(queries.size());
    ring_ = ring;
    for (int list = 0; list < lists_; list++) {
      int16_t digits[kWidestHead];
      queryExponents_[list] = fit(queries[list].digits, width_, queries[list].exponent, digits);
      std::fill(digits + width_, digits + paddedWidth_, 0);
      putInTile(digits, paddedWidth_ / kStrip, queryTile_, list);
    }
    if (ring) transformTile(queryTile_, lists_, paddedWidth_ / kStrip, querySpectra_);
  }

  // Folds the chunks in order, and writes the results. `partialsOf(index)(list)` is a chunk's part in a query.
  template <class PartialsOf>
  void sumChunks(PartialsOf partialsOf) {
    Scales folded[kTile];
    const int width = width_;
    for (int list = 0; list < lists_; list++) {
      std::fill_n(numerators_[list], width, 0);
      folded[list] = noScales();
    }
    for (int index = firstChunk(queries_), end = endChunk(queries_); index < end; index++) {
      const auto partialOf = partialsOf(index);
      for (int list = 0; list < lists_; list++) {
        if (!sees(list, index * kChunk, kChunk)) continue;
        const Partial added = partialOf(list);
        const Fold fold = folded[list].fold(added.scales);
        int64_t* __restrict sums = numerators_[list];
        for (int i = 0; i < width; i++) sums[i] = fold(sums[i], added.numerators[i]);
      }
    }
    for (int list = 0; list < lists_; list++) {
      const Scales& scales = folded[list];
      *queries_[list].resultExponent =
          divide(numerators_[list], width, scales.exponent(), reciprocal(scales.denominator, 0), queries_[list].result);
    }
  }

  void chunk(const Cache& cache, int head, const int32_t* pages, int start) {
    HeadPage blocks[kBlocks] = {};
    for (int block = 0; block < kBlocks; block++) {
      bool seen = false;
      for (int list = 0; list < lists_; list++) seen |= sees(list, start + block * kBlock, kBlock);
      if (!seen) continue;
      blocks[block] = cache.at(pages[start / kBlock + block], head);
      // Pages lie apart, so no stream leads into one.
      for (int at = 0; at < kAheadBytes; at += kCacheLine)
        __builtin_prefetch(reinterpret_cast<const char*>(blocks[block].keyExponents) + at, 0, 2);
    }
    for (int block = 0; block < kBlocks; block++) {
      if (blocks[block].keys) score(blocks[block], block);
    }
    for (int list = 0; list < lists_; list++) {
      std::fill_n(chunkSums_[list], paddedWidth_, 0);
      // Whatever weights a query has in a block that it does not see, they then count for nothing.
      for (auto& factors : blockFactors_) factors[list] = 0;
      if (sees(list, start, kChunk)) scales_[list] = weigh(list, start);
    }
    for (int block = 0; block < kBlocks; block++) {
      if (blocks[block].values) gather(blocks[block], block);
    }
  }

  // The dot products of the queries with one block's keys. They fit 32 bits, since both are fitted.
  void score(const HeadPage& page, int block) {
    std::copy_n(page.keyExponents, kBlock, keyExponents_ + block * kBlock);
    std::copy_n(page.valueExponents, kBlock, valueExponents_ + block * kBlock);
    const int strips = paddedWidth_ / kStrip;
    for (int j = 0; j < kBlock; j += kPanel) {
      const int16_t* panel = page.keys + j * paddedWidth_;
      const int at = block * kBlock + j;
      if (ring_) {
        transformPanel(panel, nullptr, strips, panelSpectra_);
        ringDots(panelSpectra_, querySpectra_, lists_, strips, ringDots_);
        for (int list = 0; list < lists_; list++) {
          for (int i = 0; i < kPanel; i++) dots_[list][at + placeOf(i)] = static_cast<int32_t>(ringDots_[list][i]);
        }
      } else {
        withLists(lists_, [&]<int Lists>() {
          multiply<Lists>(Codes<int16_t>{panel}, queryTile_, strips,
                          [&](int list, int half, Vector sums) { store(dots_[list] + at + half * kLanes, sums); });
        });
      }
    }
  }

  // Turns one query's dot products into its weights. Scores need 64 bits only if a dot product is not shifted right.
  Scales weigh(int list, int start) {
    const int first = most(queries_[list].first - start, 0), last = least(queries_[list].last - start, kChunk - 1);
    int highest = kLowestExponent;
    for (int j = first / kBlock * kBlock; j < roundUp(last + 1, kBlock); j++) highest = most(highest, keyExponents_[j]);
    const bool small = queryExponents_[list] + highest + 12 < 0;
    return small ? weighAs<int32_t>(list, first, last) : weighAs<int64_t>(list, first, last);
  }

  // The loops cover whole blocks. A hidden position gets a score so low that its weight rounds to 0.
  template <class Score>
  Scales weighAs(int list, int first, int last) {
    constexpr Score kHidden = std::numeric_limits<Score>::min() / 4;
    const int begin = first / kBlock * kBlock, end = roundUp(last + 1, kBlock), base = -(queryExponents_[list] + 12);
    alignas(kCacheLine) Score n[kChunk];
    alignas(kCacheLine) int32_t m[kChunk];
    alignas(kCacheLine) int16_t tails[kChunk];
    Score b = kHidden, a = kHidden;
    for (int j = begin; j < end; j++) {
      const Score dot = dots_[list][j];
      const int shift = base - keyExponents_[j];
      const Score score = sizeof(Score) == 4 ? roundRight(dot, shift) : roundSaturating(dot, shift, 53);
      n[j] = ((j >= first) & (j <= last)) ? score >> 12 : kHidden;
      tails[j] = static_cast<int16_t>(score & 4095);
      b = most(b, n[j]);
      a = most<Score>(a, n[j] + valueExponents_[j]);
    }

    // In a loop of its own, this takes twice as many at a time.
    for (int j = begin; j < end; j++) tails[j] = powerTail(tails[j]);

    uint32_t denominator = 0;  // below 2^8 * 2^24
    for (int j = begin; j < end; j++) {
      const int32_t weight = (32768 + tails[j]) << 8;
      denominator += lower(weight, b - n[j]);
      m[j] = lower(weight, a - n[j] - valueExponents_[j]);
    }
    for (int j = begin; j < end; j += kBlock) roundBlock(list, j / kBlock, m + j);
    return {a, b, denominator};
  }

  void roundBlock(int list, int block, const int32_t* u) {
    int32_t sum = 0;  // below 2^30
    for (int j = 0; j < kBlock; j++) sum += u[j];
    const int shift = blockShift(sum);
    int16_t weights[kBlock];
    for (int j = 0; j < kBlock; j++) weights[j] = static_cast<int16_t>(blockWeight(u[j], shift));
    putInTile(weights, kBlockStrips, weightTile_[block], list);
    blockFactors_[block][list] = 1 << shift;
  }

  // Adds one block's weighted values. The weights sum to at most 2^15 + 32, so the products' sum fits 32 bits.
  void gather(const HeadPage& page, int block) {
    const int32_t* factors = blockFactors_[block];
    if (ring_) transformTile(weightTile_[block], lists_, kBlockStrips, weightSpectra_);
    for (int column = 0; column < width_; column += kPanel) {
      const int16_t* panel = page.values + column * kBlock;
      if (ring_) {
        transformPanel(panel, nullptr, kBlockStrips, panelSpectra_);
        ringDots(panelSpectra_, weightSpectra_, lists_, kBlockStrips, ringDots_);
        for (int list = 0; list < lists_; list++) {
          for (int i = 0; i < kPanel; i++) chunkSums_[list][column + i] += ringDots_[list][i] * factors[list];
        }
      } else {
        withLists(lists_, [&]<int Lists>() {
          multiply<Lists>(Codes<int16_t>{panel}, weightTile_[block], kBlockStrips,
                          [&](int list, int half, Vector sums) {
                            addMultiples(chunkSums_[list] + column + half * kLanes, sums, factors[list]);
                          });
        });
      }
    }
  }

  // The spare cache line keeps the lists' sums from sharing one set of the processor's cache.
  using Sums = int64_t[kTile][kWidestHead + kCacheLine / sizeof(int64_t)];

  std::span<const Query> queries_;
  int lists_, width_, paddedWidth_;
  bool ring_;
  int queryExponents_[kTile];
  Scales scales_[kTile];
  int32_t blockFactors_[kBlocks][kTile] = {};
  alignas(kCacheLine) int16_t queryTile_[kWidestHead * kTile], weightTile_[kBlocks][kBlock * kTile] = {};
  alignas(kCacheLine) int32_t dots_[kTile][kChunk], keyExponents_[kChunk], valueExponents_[kChunk];
  alignas(kCacheLine) Sums chunkSums_, numerators_;
  alignas(kCacheLine) int64_t ringDots_[kTile][kPanel];
  Spectrum querySpectra_[kWidestHead / kStrip], panelSpectra_[kWidestHead / kStrip], weightSpectra_[kBlockStrips];
};
