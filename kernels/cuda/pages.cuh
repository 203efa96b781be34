// KV pages, and the copy of a batch that kernels read.
#pragma once

#include <algorithm>

#include "device.cuh"
#include "ops/cache.cuh"

namespace tallystick::cuda {

class Pages {
 public:
  Pages(Device& device, const Program& program)
      : device_(device), pools_(program.pools), rowBuffer_(device), tableBuffer_(device), pageBuffer_(device) {
    for (const CacheShape& shape : program.caches) {
      size_t& bytes = pools_[shape.pool].pageBytes;
      caches_.push_back({shape, bytes});
      bytes += shape.heads * HeadPage::bytes(shape.headWidth);
    }
  }

  const Cache& cache(int index) const { return caches_[index]; }

  // Sends a batch, with memory for each page that its rows can see. `windows` has the widest that each pool will be
  // read through, or 0 if it will not be used.
  Rows send(const Batch& batch, const std::vector<int>& windows) {
    const int pools = static_cast<int>(pools_.size());
    rows_.clear();
    std::vector<int32_t> tables(batch.tokens.size() * pools);
    std::vector<std::byte*> pages;
    for (int start = 0, end = 0; start < batch.rows(); start = end) {
      const auto tablesOf = [&](int row) { return std::span(batch.tables).subspan(row * pools, pools); };
      while (end < batch.rows() && std::ranges::equal(tablesOf(end), tablesOf(start))) end++;
      for (int row = start; row < end; row++) {
        require(batch.positions[row] >= 0, "a position is negative");
        rows_.push_back({batch.tokens[row], batch.positions[row], start, end});
      }
      for (int pool = 0; pool < pools; pool++) {
        const int table = windows[pool] == 0 ? 0 : addTable(batch, start, pool, windows[pool], pages);
        for (int row = start; row < end; row++) tables[row * pools + pool] = table;
      }
    }
    return {rowBuffer_.assign(rows_), batch.rows(), pools, tableBuffer_.assign(tables), pageBuffer_.assign(pages)};
  }

  // The most chunks that any run of the last batch spans through this window.
  int chunks(int window) const {
    int widest = 0;
    for (size_t start = 0; start < rows_.size(); start = rows_[start].runEnd) {
      const Visible span = spanOf(static_cast<int>(start), window);
      widest = most(widest, span.last / kChunk - span.first / kChunk + 1);
    }
    return widest;
  }

  void read(int index, int page, std::span<int32_t> numbers) {
    const auto [shape, offset] = caches_.at(index);
    const std::byte* data = pools_[shape.pool].pages.at(page).data();
    require(data, "nothing was stored in that page");
    const size_t fragments = HeadPage::bytes(shape.headWidth) / sizeof(Fragment);
    std::vector<Fragment> copy(shape.heads * fragments);
    device_.fetch(std::span(copy), reinterpret_cast<const Fragment*>(data + offset));
    fillPage(shape, numbers, [&](int j, int head, int32_t* key, int32_t* value) {
      const HeadPage from{&copy[head * fragments], shape.headWidth};
      *key++ = from.exponents()[j].key;
      *value++ = from.exponents()[j].value;
      for (int i = 0; i < from.width; i++) {
        key[i] = from.keys(j / kPanel).get(j % kPanel, i);
        value[i] = from.values(i / kPanel).get(i % kPanel, j);
      }
    });
  }

 private:
  struct Pool {
    size_t pageBytes = 0;
    std::vector<Buffer<std::byte>> pages;
  };

  std::span<const Row> run(int start) const { return std::span(rows_).subspan(start, rows_[start].runEnd - start); }

  Visible spanOf(int start, int window) const {
    const auto [lowest, highest] = std::ranges::minmax(run(start), {}, &Row::position);
    return {Visible::from(lowest.position, window).first, highest.position};
  }

  // Appends the addresses of one run's pages, and returns where that of block 0 would be.
  int addTable(const Batch& batch, int start, int pool, int window, std::vector<std::byte*>& pages) {
    const Visible span = spanOf(start, window);
    const int table = static_cast<int>(pages.size()) - span.first / kBlock;
    const int numbers = batch.tables[start * pools_.size() + pool];
    pages.resize(table + span.last / kBlock + 1);
    for (const Row& row : run(start)) {
      const Visible visible = Visible::from(row.position, window);
      for (int block = visible.first / kBlock; block <= visible.last / kBlock; block++) {
        if (!pages[table + block]) pages[table + block] = provide(pools_[pool], batch.pages.at(numbers + block));
      }
    }
    return table;
  }

  std::byte* provide(Pool& pool, int number) {
    require(number >= 0 && number < 1 << 24, "a page's number is out of range");
    while (std::ssize(pool.pages) <= number) pool.pages.emplace_back(device_);
    return pool.pages[number].reserve(pool.pageBytes);
  }

  Device& device_;
  std::vector<Pool> pools_;
  std::vector<Cache> caches_;
  std::vector<Row> rows_;
  Buffer<Row> rowBuffer_;
  Buffer<int32_t> tableBuffer_;
  Buffer<std::byte*> pageBuffer_;
};

}  // namespace tallystick::cuda
