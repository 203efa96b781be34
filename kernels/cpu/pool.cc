#include "pool.h"

#include <chrono>

namespace tallystick::cpu {
namespace {

// Longer than the pause between two tokens, since waking a sleeper costs more than a small matrix.
constexpr auto kWatchTime = std::chrono::milliseconds(2);

// Watches for a microsecond or so, then offers the core to others.
template <class Condition>
bool watch(Condition holds) {
  for (int look = 0; look < 2000; look++) {
    if (holds()) return true;
  }
  std::this_thread::yield();
  return false;
}

}  // namespace

Pool::Pool(int threads) : threads_(threads) {
  try {
    for (int thread = 1; thread < threads; thread++) helpers_.emplace_back(&Pool::serve, this, thread);
  } catch (...) {
    stop();
    throw;
  }
}

Pool::~Pool() { stop(); }

void Pool::stop() {
  {
    std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (auto& helper : helpers_) helper.join();
}

void Pool::share(int items, const Work& work) {
  if (items == 1 || threads_ == 1) return work(0, items, 0);
  work_ = &work;
  items_ = items;
  unfinished_ = items;
  unclaimed_ = items;
  if (sleepers_ > 0) {
    std::lock_guard lock(mutex_);
    wake_.notify_all();
  }
  while (doSome(0)) continue;
  while (!watch([&] { return unfinished_ == 0; })) continue;
}

// Claims shrink as the loop nears its end: long runs keep memory streaming, and short ones even out the finish.
bool Pool::doSome(int thread) {
  int left = unclaimed_, claim;
  do {
    if (left == 0) return false;
    claim = most(1, left / (2 * threads_));
  } while (!unclaimed_.compare_exchange_weak(left, left - claim));
  // The claim keeps the caller waiting, so work_ and items_ belong to the loop that was claimed from.
  (*work_)(items_ - left, items_ - left + claim, thread);
  unfinished_ -= claim;
  return true;
}

void Pool::serve(int thread) {
  const auto called = [&] { return unclaimed_ > 0 || stopping_; };
  while (!stopping_) {
    while (doSome(thread)) continue;
    const auto bedtime = std::chrono::steady_clock::now() + kWatchTime;
    while (!watch(called)) {
      if (std::chrono::steady_clock::now() < bedtime) continue;
      std::unique_lock lock(mutex_);
      sleepers_++;
      wake_.wait(lock, called);
      sleepers_--;
      break;
    }
  }
}

}  // namespace tallystick::cpu
