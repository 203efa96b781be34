// The runtime's calls. Queued work runs as late as CUDA allows, and the device's memory is poisoned except while it
// runs, so a missing wait or a read by the host shows.
//
// For tests of failures, EMULATOR_FAIL names a call that fails.
#include <sanitizer/asan_interface.h>

#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <string_view>
#include <vector>

#include "cuda_runtime.h"

using emulator::fail;

struct Graph {
  std::vector<std::function<void()>> work;
};

struct Stream {
  Graph queued;
  Graph* capture = nullptr;
};

namespace {

constexpr size_t kTotalBytes = size_t{8} << 30;

std::mutex device;
std::map<const char*, size_t> allocations;
size_t allocatedBytes = 0;
thread_local bool isCapturing = false;

cudaError_t statusOf(std::string_view call) {
  const char* failing = std::getenv("EMULATOR_FAIL");
  return failing && call == failing ? cudaErrorUnknown : cudaSuccess;
}

void refuseInCapture() {
  if (isCapturing) fail("this call is not allowed while a graph is captured");
}

bool isOnDevice(const void* address, size_t bytes) {
  const std::lock_guard lock(device);
  const auto* start = static_cast<const char*>(address);
  auto after = allocations.upper_bound(start);
  if (after == allocations.begin()) return false;
  const auto [first, size] = *--after;
  return start + bytes <= first + size;
}

void enqueue(cudaStream_t stream, std::function<void()> work) {
  (stream->capture ? *stream->capture : stream->queued).work.push_back(std::move(work));
}

void drain(cudaStream_t stream) {
  if (stream->queued.work.empty()) return;
  const std::lock_guard lock(device);
  for (const auto& [start, bytes] : allocations) __asan_unpoison_memory_region(start, bytes);
  for (const auto& work : std::exchange(stream->queued.work, {})) work();
  for (const auto& [start, bytes] : allocations) __asan_poison_memory_region(start, bytes);
}

}  // namespace

const char* cudaGetErrorString(cudaError_t status) {
  return status == cudaErrorInvalidConfiguration ? "invalid configuration" : "emulated error";
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = 1;
  return statusOf(__func__);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  *properties = {"emulator, not a GPU", 7, 5};
  return statusOf(__func__);
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  const std::lock_guard lock(device);
  *total = kTotalBytes;
  *free = kTotalBytes - allocatedBytes;
  return statusOf(__func__);
}

cudaError_t cudaMalloc(void** memory, size_t bytes) {
  refuseInCapture();
  const std::lock_guard lock(device);
  if (statusOf(__func__) != cudaSuccess) return cudaErrorUnknown;
  if (allocatedBytes + bytes > kTotalBytes || posix_memalign(memory, 256, bytes) != 0) return cudaErrorMemoryAllocation;
  std::memset(*memory, 0xA5, bytes);
  __asan_poison_memory_region(*memory, bytes);
  allocations[static_cast<char*>(*memory)] = bytes;
  allocatedBytes += bytes;
  return cudaSuccess;
}

cudaError_t cudaFree(void* memory) {
  refuseInCapture();
  const std::lock_guard lock(device);
  allocatedBytes -= allocations.at(static_cast<char*>(memory));
  allocations.erase(static_cast<char*>(memory));
  std::free(memory);
  return statusOf(__func__);
}

cudaError_t cudaMemsetAsync(void* memory, int byte, size_t bytes, cudaStream_t stream) {
  if (!isOnDevice(memory, bytes)) fail("a memset lies outside the device's memory");
  enqueue(stream, [=] { std::memset(memory, byte, bytes); });
  return statusOf(__func__);
}

// CUDA says only that a copy with pageable memory might be synchronous, so here it never is.
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  refuseInCapture();
  const bool isInward = kind == cudaMemcpyHostToDevice;
  if (isOnDevice(to, bytes) != isInward || isOnDevice(from, bytes) == isInward) fail("a copy has the wrong direction");
  enqueue(stream, [=] { std::memcpy(to, from, bytes); });
  return statusOf(__func__);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  if (statusOf(__func__) != cudaSuccess) return cudaErrorUnknown;
  *stream = new Stream;
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  drain(stream);
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  refuseInCapture();
  drain(stream);
  return statusOf(__func__);
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  refuseInCapture();
  if (statusOf(__func__) != cudaSuccess) return cudaErrorUnknown;
  stream->capture = new Graph;
  isCapturing = true;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  *graph = std::exchange(stream->capture, nullptr);
  isCapturing = false;
  return statusOf(__func__);
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long) {
  if (statusOf(__func__) != cudaSuccess) return cudaErrorUnknown;
  *executable = new Graph(*graph);
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return statusOf(__func__);
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  delete executable;
  return statusOf(__func__);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  for (const auto& work : executable->work) enqueue(stream, work);
  return statusOf(__func__);
}

cudaError_t emulator::launch(const cudaLaunchConfig_t& config, std::function<void()> kernel) {
  const auto [grid, block, stream] = config;
  const auto within = [](unsigned size, unsigned limit) { return size >= 1 && size <= limit; };
  if (!within(grid.x, 0x7FFFFFFF) || !within(grid.y, 65535) || !within(grid.z, 65535) || !within(block.x, 1024)) {
    return cudaErrorInvalidConfiguration;
  }
  enqueue(stream, [config, kernel = std::move(kernel)] {
    hasM16n8k32 = random()() % 2;
    runGrid(config.gridDim, config.blockDim.x, kernel);
  });
  return statusOf("cudaLaunchKernelEx");
}
