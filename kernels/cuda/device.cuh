// All use of the CUDA runtime: a stream, its memory, launches and graphs.
#pragma once

#include <cuda_runtime.h>

#include <map>
#include <mutex>
#include <utility>

#include "cuda.h"

namespace tallystick::cuda {

inline void check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  throw Failure(status == cudaErrorMemoryAllocation ? "out-of-memory" : "backend-fault",
                std::string("CUDA failed while ") + doing + ": " + cudaGetErrorString(status));
}

struct Grid {
  size_t blocks;
  int threads, layers = 1;
};

// Work is queued in order. A failure in it shows at the latest in `finish`.
class Device {
 public:
  static Gpu find() {
    const auto refuse = [](const std::string& why) { return Failure("backend-unavailable", why); };
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    if (status == cudaErrorInsufficientDriver) {
      throw refuse("there is no NVIDIA driver, or it is too old for CUDA " + std::to_string(CUDART_VERSION / 1000));
    }
    if (status != cudaSuccess) throw refuse(std::string("CUDA does not start: ") + cudaGetErrorString(status));
    cudaDeviceProp device;
    check(cudaGetDeviceProperties(&device, 0), "asking for the GPU's properties");
    if (10 * device.major + device.minor < 75) {
      const std::string capability = std::to_string(device.major) + "." + std::to_string(device.minor);
      throw refuse(std::string(device.name) + " has compute capability " + capability + ", and 7.5 is needed");
    }
    return {device.name, freeBytes()};
  }

  Device() { check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "starting"); }
  Device(const Device&) = delete;

  ~Device() {
    dropGraphs();
    defer(cudaStreamDestroy(stream_));
  }

  // The memory is zeroed, which is what padding relies on.
  void* allocate(size_t bytes) {
    const std::lock_guard lock(capturing());
    void* memory = nullptr;
    const cudaError_t status = cudaMalloc(&memory, bytes);
    if (status == cudaErrorMemoryAllocation) throw lackOf(bytes);
    check(status, "allocating");
    defer(cudaMemsetAsync(memory, 0, bytes, stream_));
    return memory;
  }

  // Graphs hold addresses, so none outlives any memory.
  void release(void* memory) noexcept {
    defer(cudaStreamSynchronize(stream_));
    dropGraphs();
    const std::lock_guard lock(capturing());
    defer(cudaFree(memory));
  }

  // It waits, so that the caller may reuse its memory: CUDA does not promise to stage a pageable source at once.
  template <class T>
  void send(T* to, std::span<const T> from) {
    if (from.empty()) return;
    check(cudaMemcpyAsync(to, from.data(), from.size_bytes(), cudaMemcpyHostToDevice, stream_), "copying to the GPU");
    finish();
  }

  template <class T>
  void fetch(std::span<T> to, const T* from) {
    if (to.empty()) return;
    check(cudaMemcpyAsync(to.data(), from, to.size_bytes(), cudaMemcpyDeviceToHost, stream_), "copying from the GPU");
    finish();
  }

  void clear(void* memory, size_t bytes) { check(cudaMemsetAsync(memory, 0, bytes, stream_), "clearing memory"); }

  template <class Work>
  void launch(void (*kernel)(Work), Grid grid, const Work& work) {
    static_assert(sizeof(Work) <= 4096, "the limit on a kernel's parameters");
    require(grid.blocks < size_t{1} << 31, "a batch needs more blocks than a grid has");
    cudaLaunchConfig_t config{};
    config.gridDim = dim3(static_cast<unsigned>(grid.blocks), grid.layers);
    config.blockDim = dim3(grid.threads);
    config.stream = stream_;
    check(cudaLaunchKernelEx(&config, kernel, work), "launching a kernel");
  }

  // Launches what `enqueue` launches, as one graph. It is called only the first time that its key is seen.
  template <class Enqueue>
  void launchGraph(const std::vector<int>& key, Enqueue enqueue) {
    auto found = graphs_.find(key);
    if (found == graphs_.end()) {
      if (graphs_.size() == kMostGraphs) dropGraphs();
      found = graphs_.emplace(key, capture(enqueue)).first;
    }
    check(cudaGraphLaunch(found->second, stream_), "launching a graph");
  }

  void finish() {
    check(cudaStreamSynchronize(stream_), "running kernels");
    check(std::exchange(deferred_, cudaSuccess), "managing memory");
  }

 private:
  static constexpr size_t kMostGraphs = 64;

  // Allocating may wait for the whole GPU, which would spoil a capture on another machine's thread.
  static std::mutex& capturing() {
    static std::mutex mutex;
    return mutex;
  }

  static size_t freeBytes() {
    size_t free = 0, total = 0;
    check(cudaMemGetInfo(&free, &total), "asking for the free memory");
    return free;
  }

  static Failure lackOf(size_t bytes) {
    const std::string need = std::to_string(divideUp(bytes, size_t{1} << 20)), free = std::to_string(freeBytes() >> 20);
    return {"out-of-memory",
            "the cuda back end needs another " + need + " MiB of GPU memory, and " + free + " MiB are free"};
  }

  template <class Enqueue>
  cudaGraphExec_t capture(Enqueue enqueue) {
    const std::lock_guard lock(capturing());
    check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal), "starting a graph");
    std::exception_ptr failure;
    try {
      enqueue();
    } catch (...) {
      failure = std::current_exception();
    }
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    cudaError_t status = cudaStreamEndCapture(stream_, &graph);
    if (status == cudaSuccess && !failure) status = cudaGraphInstantiateWithFlags(&executable, graph, 0);
    if (graph) defer(cudaGraphDestroy(graph));
    if (failure) std::rethrow_exception(failure);
    check(status, "building a graph");
    return executable;
  }

  void dropGraphs() noexcept {
    for (const auto& [key, graph] : graphs_) defer(cudaGraphExecDestroy(graph));
    graphs_.clear();
  }

  // For calls that are made where nothing may be thrown.
  void defer(cudaError_t status) noexcept {
    if (deferred_ == cudaSuccess) deferred_ = status;
  }

  cudaStream_t stream_ = nullptr;
  cudaError_t deferred_ = cudaSuccess;
  std::map<std::vector<int>, cudaGraphExec_t> graphs_;
};

// Memory on the device that only grows, and keeps no contents when it does.
template <class T>
class Buffer {
 public:
  explicit Buffer(Device& device) : data_(nullptr, Release{&device}) {}

  T* reserve(size_t count) {
    if (count > capacity_) {
      capacity_ = 0;
      data_.reset();
      data_.reset(static_cast<T*>(device().allocate(count * sizeof(T))));
      capacity_ = count;
    }
    return data();
  }

  // Capacity doubles, so that a list which grows a little at each step seldom moves.
  T* assign(std::span<const T> items) {
    device().send(reserve(std::bit_ceil(items.size())), items);
    return data();
  }

  T* data() const { return data_.get(); }

 private:
  struct Release {
    Device* device;
    void operator()(T* data) const { device->release(data); }
  };

  Device& device() const { return *data_.get_deleter().device; }

  std::unique_ptr<T, Release> data_;
  size_t capacity_ = 0;
};

}  // namespace tallystick::cuda
