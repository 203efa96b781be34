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

Pool::Pool(int threads) : threads_(threads), parts_(threads) {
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

void Pool::share(int items, const Work& job) {
  if (items <= 1 || threads_ == 1) return job(0, items, 0);
  work_ = &job;
  unfinished_ = items;
  const auto start = [&](int thread) { return static_cast<int>(int64_t{items} * thread / threads_); };
  for (int thread = threads_ - 1; thread >= 0; thread--) {
    parts_[thread].left = std::bit_cast<uint64_t>(Range{start(thread), start(thread + 1)});
  }
  if (sleepers_ > 0) {
    std::lock_guard lock(mutex_);
    wake_.notify_all();
  }
  work(0);
  while (!watch([&] { return unfinished_ == 0; })) continue;
}

bool Pool::hasItems(int thread) const {
  const auto [begin, end] = std::bit_cast<Range>(parts_[thread].left.load());
  return begin < end;
}

// Claims shrink as a part nears its end, which evens out the finish.
Pool::Range Pool::claim(int owner, bool isOwn) {
  for (uint64_t seen = parts_[owner].left;;) {
    const auto [begin, end] = std::bit_cast<Range>(seen);
    if (begin == end) return {0, 0};
    const int count = most(1, (end - begin) / 4), cut = isOwn ? begin + count : end - count;
    const Range front{begin, cut}, back{cut, end};
    if (parts_[owner].left.compare_exchange_weak(seen, std::bit_cast<uint64_t>(isOwn ? back : front)))
      return isOwn ? front : back;
  }
}

void Pool::work(int thread) {
  int done = 0;
  for (int turn = 0; turn < threads_; turn++) {
    for (Range range; range = claim((thread + turn) % threads_, turn == 0), range.begin < range.end;) {
      // The claim keeps the caller waiting, so work_ belongs to the loop that was claimed from.
      (*work_)(range.begin, range.end, thread);
      done += range.end - range.begin;
    }
  }
  if (done > 0) unfinished_ -= done;
}

void Pool::serve(int thread) {
  const auto called = [&] { return hasItems(thread) || stopping_; };
  while (!stopping_) {
    work(thread);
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
