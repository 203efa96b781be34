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

class Attention {
 public:
  // `pages` is the sequence's page table.
  void run(const Cache& cache, int head, const int32_t* pages, std::span<const Query> queries, bool ring) {
    width_ = cache.shape().headWidth;
    paddedWidth_ = cache.paddedWidth();
    queries_ = queries;
    lists_ = static_cast<int>(queries.size());
    ring_ = ring;
    int first = queries[0].first, last = 0;
    for (int list = 0; list < lists_; list++) {
      begin(list);
      first = least(first, queries[list].first);
      last = most(last, queries[list].last);
    }
    if (ring) transformTile(queryTile_, lists_, paddedWidth_ / kStrip, querySpectra_);
    for (int start = first / kChunk * kChunk; start <= last; start += kChunk) chunk(cache, head, pages, start);
    for (int list = 0; list < lists_; list++) end(list);
  }

 private:
  static constexpr int kBlocks = kChunk / kBlock, kBlockStrips = kBlock / kStrip;

  bool sees(int list, int start, int count) const {
    return queries_[list].first < start + count && queries_[list].last >= start;
  }

  void begin(int list) {
    int16_t digits[kWidestHead];
    queryExponents_[list] = fit(queries_[list].digits, width_, queries_[list].exponent, digits);
    std::fill(digits + width_, digits + paddedWidth_, 0);
    putInTile(digits, paddedWidth_ / kStrip, queryTile_, list);
    std::fill_n(numerators_[list], width_, 0);
    folded_[list] = noScales();
  }

  void end(int list) {
    const Scales& scales = folded_[list];
    *queries_[list].resultExponent =
        divide(numerators_[list], width_, scales.exponent(), reciprocal(scales.denominator, 0), queries_[list].result);
  }

  void chunk(const Cache& cache, int head, const int32_t* pages, int start) {
    HeadPage blocks[kBlocks] = {};
    for (int block = 0; block < kBlocks; block++) {
      bool seen = false;
      for (int list = 0; list < lists_; list++) seen |= sees(list, start + block * kBlock, kBlock);
      if (!seen) continue;
      blocks[block] = cache.at(pages[start / kBlock + block], head);
      score(blocks[block], block);
    }
    Scales scales[kTile];
    std::memset(weightTile_, 0, sizeof weightTile_);
    for (int list = 0; list < lists_; list++) {
      std::fill_n(chunkSums_[list], paddedWidth_, 0);
      if (sees(list, start, kChunk)) scales[list] = weigh(list, start);
    }
    for (int block = 0; block < kBlocks; block++) {
      if (blocks[block].values) gather(blocks[block], block);
    }
    for (int list = 0; list < lists_; list++) {
      if (sees(list, start, kChunk)) fold(list, scales[list]);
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
        for (int list = 0; list < lists_; list++) {
          const auto dots = ringDots(panelSpectra_, querySpectra_, list, strips);
          for (int i = 0; i < kPanel; i++) dots_[list][at + i] = static_cast<int32_t>(dots[i]);
        }
      } else {
        withLists(lists_, [&]<int Lists>() {
          multiply<Lists>(panel, queryTile_, strips,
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
    Score b = kHidden, a = kHidden;
    for (int j = begin; j < end; j++) {
      const Score dot = dots_[list][j];
      const int shift = base - keyExponents_[j];
      const Score score = sizeof(Score) == 4 ? roundRight(dot, shift) : roundSaturating(dot, shift, 53);
      n[j] = (j >= first) & (j <= last) ? score >> 12 : kHidden;
      m[j] = power(static_cast<int32_t>(score & 4095)) << 8;
      b = most(b, n[j]);
      a = most<Score>(a, n[j] + valueExponents_[j]);
    }

    uint32_t denominator = 0;  // below 2^8 * 2^24
    for (int j = begin; j < end; j++) {
      denominator += lower(m[j], b - n[j]);
      m[j] = lower(m[j], a - n[j] - valueExponents_[j]);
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
        for (int list = 0; list < lists_; list++) {
          const auto dots = ringDots(panelSpectra_, weightSpectra_, list, kBlockStrips);
          for (int i = 0; i < kPanel; i++) chunkSums_[list][column + i] += dots[placeOf(i)] * factors[list];
        }
      } else {
        withLists(lists_, [&]<int Lists>() {
          multiply<Lists>(panel, weightTile_[block], kBlockStrips, [&](int list, int half, Vector sums) {
            addProducts(chunkSums_[list] + column + half * kLanes, sums, broadcast(factors[list]));
          });
        });
      }
    }
  }

  void fold(int list, const Scales& added) {
    const Fold folded = folded_[list].fold(added);
    int64_t *sums = numerators_[list], *chunkSums = chunkSums_[list];
    for (int i = 0, width = width_; i < width; i++) sums[i] = folded(sums[i], chunkSums[i]);
  }

  // The spare cache line keeps the lists' sums from sharing one set of the processor's cache.
  using Sums = int64_t[kTile][kWidestHead + kCacheLine / sizeof(int64_t)];

  std::span<const Query> queries_;
  int lists_, width_, paddedWidth_;
  bool ring_;
  int queryExponents_[kTile];
  Scales folded_[kTile];
  int32_t blockFactors_[kBlocks][kTile] = {};
  alignas(kCacheLine) int16_t queryTile_[kWidestHead * kTile], weightTile_[kBlocks][kBlock * kTile];
  alignas(kCacheLine) int32_t dots_[kTile][kChunk], keyExponents_[kChunk], valueExponents_[kChunk];
  alignas(kCacheLine) Sums chunkSums_, numerators_;
  Spectrum querySpectra_[kWidestHead / kStrip], panelSpectra_[kWidestHead / kStrip], weightSpectra_[kBlockStrips];
};
