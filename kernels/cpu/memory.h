#pragma once

#include <memory>
#include <new>
#include <vector>

#include "../common/machine.h"

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace tallystick::cpu {

constexpr size_t kCacheLine = 64;

// Aligned, uninitialised memory that only grows, and keeps no contents when it does.
template <class T, size_t Alignment = kCacheLine>
class Buffer {
 public:
  T* reserve(size_t count) {
    if (count > capacity_) {
      capacity_ = 0;
      data_.reset();
      data_.reset(static_cast<T*>(::operator new(count * sizeof(T), std::align_val_t{Alignment}, std::nothrow)));
      if (!data_) {
        const std::string need = std::to_string(count * sizeof(T));
        throw Failure("out-of-memory", "the cpu back end needs " + need + " more bytes of memory than it can get");
      }
      capacity_ = count;
    }
    return data();
  }

  T* data() const { return data_.get(); }

 private:
  struct Release {
    void operator()(T* data) const { ::operator delete(data, std::align_val_t{Alignment}); }
  };
  std::unique_ptr<T, Release> data_;
  size_t capacity_ = 0;
};

// Uninitialised memory that lasts as long as the machine: weights and KV pages. Decode reads all of it for each token,
// so it lies in huge pages where the system offers them.
class Arena {
 public:
  void* take(size_t bytes) {
    bytes = roundUp(bytes, kCacheLine);
    if (bytes > left_) {
      const size_t size = roundUp(most(bytes, kRegion), kHugePage);
      next_ = regions_.emplace_back().reserve(size);
      left_ = size;
#ifdef __linux__
      madvise(next_, size, MADV_HUGEPAGE);
#endif
    }
    left_ -= bytes;
    next_ += bytes;
    return next_ - bytes;
  }

 private:
  static constexpr size_t kHugePage = size_t{2} << 20, kRegion = size_t{64} << 20;
  std::vector<Buffer<std::byte, kHugePage>> regions_;
  std::byte* next_ = nullptr;
  size_t left_ = 0;
};

}  // namespace tallystick::cpu
