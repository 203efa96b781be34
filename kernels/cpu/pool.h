#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "memory.h"

namespace tallystick::cpu {

// Shares the items of a loop among threads. Each has a part of its own, which it reads as one stream, and then takes
// from the ends of the others'. The caller waits for items, never for threads, so a thread that the
// system has put aside delays nobody unless it holds one.
class Pool {
 public:
  // Does items [begin, end). It must not throw. Thread 0 is the caller.
  using Work = std::function<void(int begin, int end, int thread)>;

  explicit Pool(int threads);
  ~Pool();

  void share(int items, const Work& work);

  // Calls use(item, thread) for each item.
  template <class Item, class Use>
  void each(const std::vector<Item>& items, Use use) {
    share(static_cast<int>(items.size()), [&](int begin, int end, int thread) {
      for (int index = begin; index < end; index++) use(items[index], thread);
    });
  }

 private:
  struct Range {
    int begin, end;
  };

  struct alignas(kCacheLine) Part {
    std::atomic<uint64_t> left{0};  // a Range
  };

  bool hasItems(int thread) const;
  Range claim(int owner, bool isOwn);
  void work(int thread);
  void serve(int thread);
  void stop();

  const int threads_;
  const Work* work_ = nullptr;
  std::vector<Part> parts_;
  alignas(kCacheLine) std::atomic<int> unfinished_{0};
  alignas(kCacheLine) std::atomic<int> sleepers_{0};
  std::atomic<bool> stopping_{false};
  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<std::thread> helpers_;
};

}  // namespace tallystick::cpu
