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

constexpr size_t kHugePage = size_t{2} << 20;

// Aligned, uninitialised memory that only grows, and keeps no contents when it does. Much of it lies in huge pages
// where the system offers them: they are quicker to get, and to read with a stride.
template <class T>
class Buffer {
 public:
  T* reserve(size_t count) {
    if (count > capacity_) {
      capacity_ = 0;
      data_.reset();
      const size_t alignment = count * sizeof(T) >= kHugePage / 2 ? kHugePage : kCacheLine;
      const size_t bytes = roundUp(count * sizeof(T), alignment);
      data_ = {static_cast<T*>(::operator new(bytes, std::align_val_t{alignment}, std::nothrow)), Release{alignment}};
      if (!data_) {
        const std::string need = std::to_string(count * sizeof(T));
        throw Failure("out-of-memory", "the cpu back end needs " + need + " more bytes of memory than it can get");
      }
#ifdef __linux__
      if (alignment == kHugePage) madvise(data(), bytes, MADV_HUGEPAGE);
#endif
      capacity_ = bytes / sizeof(T);
    }
    return data();
  }

  T* data() const { return data_.get(); }

 private:
  struct Release {
    size_t alignment;
    void operator()(T* data) const { ::operator delete(data, std::align_val_t{alignment}); }
  };
  std::unique_ptr<T, Release> data_{nullptr, {kCacheLine}};
  size_t capacity_ = 0;
};

// Uninitialised memory that lasts as long as the machine: weights and KV pages.
class Arena {
 public:
  void* take(size_t bytes) {
    bytes = roundUp(bytes, kCacheLine);
    if (bytes > left_) {
      const size_t size = roundUp(most(bytes, kRegion), kHugePage);
      next_ = regions_.emplace_back().reserve(size);
      left_ = size;
    }
    left_ -= bytes;
    next_ += bytes;
    return next_ - bytes;
  }

 private:
  static constexpr size_t kRegion = size_t{64} << 20;
  std::vector<Buffer<std::byte>> regions_;
  std::byte* next_ = nullptr;
  size_t left_ = 0;
};

}  // namespace tallystick::cpu
