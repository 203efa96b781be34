// Blocks, warps and lanes all run in random order. A warp runs on until it meets a barrier, so one that lacks a barrier
// gets as far ahead of the others as it can.
#include "threads.h"

#include <ucontext.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <memory>
#include <numeric>
#include <vector>

dim3 threadIdx, blockIdx, blockDim;

namespace emulator {
namespace {

constexpr size_t kStackBytes = 256 * 1024;

// Why a thread has stopped: for a collective operation, at a barrier, or, with neither, at its end.
struct Stop {
  Operation operation;
  int line;
  bool operator==(const Stop&) const = default;
};

struct Fiber {
  std::unique_ptr<char[]> stack;
  void* place[5];
  Stop stop;
  void* operands;
};

std::deque<Fiber> fibers;
Fiber* current;
void* scheduler[5];
const std::function<void()>* currentKernel;

// Unlike swapcontext, these builtins make no system call.
[[gnu::noipa]] void jump(void** to) { __builtin_longjmp(to, 1); }

[[gnu::noipa]] void transfer(void** from, void** to) {
  if (__builtin_setjmp(from) == 0) jump(to);
}

void stop(Stop why, void* operands = nullptr) {
  current->stop = why;
  current->operands = operands;
  transfer(current->place, scheduler);
}

void serve() {
  while (true) {
    stop({});
    (*currentKernel)();
  }
}

[[gnu::noipa]] void addFiber() {
  current = &fibers.emplace_back();
  current->stack.reset(new char[kStackBytes]);
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = current->stack.get(), .ss_flags = 0, .ss_size = kStackBytes};
  makecontext(&context, serve, 0);
  if (__builtin_setjmp(scheduler) == 0) setcontext(&context);
}

std::vector<unsigned> shuffled(size_t count) {
  std::vector<unsigned> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), random());
  return order;
}

Stop runWarp(unsigned warp) {
  static const std::vector<unsigned> lanes = shuffled(kLanes);
  const Fiber& first = fibers[warp * kLanes];
  while (true) {
    void* operands[kLanes];
    const unsigned twist = random()();
    for (unsigned turn = 0; turn < kLanes; turn++) {
      const unsigned lane = lanes[turn ^ twist % kLanes] ^ twist / kLanes % kLanes;
      threadIdx.x = warp * kLanes + lane;
      current = &fibers[threadIdx.x];
      transfer(scheduler, current->place);
      operands[lane] = current->operands;
    }
    for (unsigned lane = 1; lane < kLanes; lane++) {
      if (fibers[warp * kLanes + lane].stop != first.stop) fail("the lanes of a warp have diverged");
    }
    if (!first.stop.operation) return first.stop;
    first.stop.operation(operands);
  }
}

void runBlock() {
  for (bool waits = true; waits;) {
    std::vector<Stop> stops;
    for (const unsigned warp : shuffled(blockDim.x / kLanes)) stops.push_back(runWarp(warp));
    if (std::ranges::count(stops, stops[0]) != std::ssize(stops)) fail("not all of a block's warps reach a barrier");
    waits = stops[0].line != 0;
  }
}

}  // namespace

void fail(const char* fault) {
  std::fprintf(stderr, "CUDA emulator: %s\n", fault);
  std::abort();
}

std::mt19937& random() {
  static const char* seed = std::getenv("PROPERTY_SEED");
  static std::mt19937 generator(seed ? std::atoi(seed) : 1);
  return generator;
}

void runGrid(dim3 grid, unsigned threads, const std::function<void()>& kernel) {
  if (threads % kLanes != 0) fail("only whole warps are emulated");
  while (fibers.size() < threads) addFiber();
  currentKernel = &kernel;
  blockDim = threads;
  for (const unsigned block : shuffled(size_t{grid.x} * grid.y * grid.z)) {
    blockIdx = {block % grid.x, block / grid.x % grid.y, block / grid.x / grid.y};
    runBlock();
  }
}

void barrier(int line) { stop({nullptr, line}); }

void collective(Operation operation, void* operands) { stop({operation, 0}, operands); }

}  // namespace emulator
