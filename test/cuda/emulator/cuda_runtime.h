// As much of CUDA as kernels/cuda uses, so that an ordinary compiler can build those same files.
#pragma once

#include <cstddef>
#include <utility>

#include "instructions.h"

#define __global__
#define __device__
#define __constant__
#define __grid_constant__
#define __launch_bounds__(...)
// One block runs at a time, and finds what the last one left.
#define __shared__ static
#define __syncthreads() emulator::barrier(__LINE__)

struct alignas(16) uint4 {
  uint32_t x, y, z, w;
};

template <class T>
T __ldg(const T* address) {
  return *address;
}

template <class T>
T __shfl_xor_sync(unsigned lanes, T value, int laneMask) {
  if (lanes != 0xFFFFFFFF) emulator::fail("only shuffles of a whole warp are emulated");
  emulator::ShuffleOperands operands{static_cast<uint64_t>(value), 0, laneMask};
  emulator::collective(emulator::shuffleXor, &operands);
  return static_cast<T>(operands.result);
}

inline uint32_t __byte_perm(uint32_t low, uint32_t high, uint32_t selector) {
  const uint64_t bytes = uint64_t{high} << 32 | low;
  uint32_t result = 0;
  for (int i = 0; i < 4; i++) result |= static_cast<uint32_t>(bytes >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i;
  return result;
}

inline unsigned long long atomicAdd(unsigned long long* address, unsigned long long term) {
  return std::exchange(*address, *address + term);
}

#define CUDART_VERSION 12000

enum cudaError_t {
  cudaSuccess,
  cudaErrorMemoryAllocation,
  cudaErrorInsufficientDriver,
  cudaErrorInvalidConfiguration,
  cudaErrorUnknown
};
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost };
enum cudaStreamCaptureMode { cudaStreamCaptureModeThreadLocal };
constexpr unsigned cudaStreamNonBlocking = 1;

using cudaStream_t = struct Stream*;
using cudaGraph_t = struct Graph*;
using cudaGraphExec_t = struct Graph*;

struct cudaDeviceProp {
  char name[256];
  int major, minor;
};

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  cudaStream_t stream;
};

const char* cudaGetErrorString(cudaError_t);
[[nodiscard]] cudaError_t cudaGetDeviceCount(int*);
[[nodiscard]] cudaError_t cudaGetDeviceProperties(cudaDeviceProp*, int);
[[nodiscard]] cudaError_t cudaMemGetInfo(size_t* free, size_t* total);
[[nodiscard]] cudaError_t cudaMalloc(void**, size_t);
[[nodiscard]] cudaError_t cudaFree(void*);
[[nodiscard]] cudaError_t cudaMemsetAsync(void*, int, size_t, cudaStream_t);
[[nodiscard]] cudaError_t cudaMemcpyAsync(void*, const void*, size_t, cudaMemcpyKind, cudaStream_t);
[[nodiscard]] cudaError_t cudaStreamCreateWithFlags(cudaStream_t*, unsigned);
[[nodiscard]] cudaError_t cudaStreamDestroy(cudaStream_t);
[[nodiscard]] cudaError_t cudaStreamSynchronize(cudaStream_t);
[[nodiscard]] cudaError_t cudaStreamBeginCapture(cudaStream_t, cudaStreamCaptureMode);
[[nodiscard]] cudaError_t cudaStreamEndCapture(cudaStream_t, cudaGraph_t*);
[[nodiscard]] cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t*, cudaGraph_t, unsigned long long);
[[nodiscard]] cudaError_t cudaGraphDestroy(cudaGraph_t);
[[nodiscard]] cudaError_t cudaGraphExecDestroy(cudaGraphExec_t);
[[nodiscard]] cudaError_t cudaGraphLaunch(cudaGraphExec_t, cudaStream_t);

namespace emulator {
cudaError_t launch(const cudaLaunchConfig_t&, std::function<void()> kernel);
}

template <class Parameter>
[[nodiscard]] cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameter),
                                             Parameter parameter) {
  return emulator::launch(*config, [=] { kernel(parameter); });
}
