#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "memory.h"

namespace tallystick::cpu {

// Shares the items of a loop among threads. The caller waits for items, never for threads, so a thread that the
// system has put aside delays nobody unless it holds one.
class Pool {
 public:
  // Does items [begin, end). It must not throw. Thread 0 is the caller.
  using Work = std::function<void(int begin, int end, int thread)>;

  explicit Pool(int threads);
  ~Pool();

  void share(int items, const Work& work);

 private:
  bool doSome(int thread);
  void serve(int thread);
  void stop();

  const int threads_;
  const Work* work_ = nullptr;
  int items_ = 0;
  alignas(kCacheLine) std::atomic<int> unclaimed_{0};
  alignas(kCacheLine) std::atomic<int> unfinished_{0};
  alignas(kCacheLine) std::atomic<int> sleepers_{0};
  std::atomic<bool> stopping_{false};
  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<std::thread> helpers_;
};

}  // namespace tallystick::cpu
