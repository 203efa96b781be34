// Prints the GB/s of a copy within the GPU's memory, counting the bytes read and the bytes written.
#include <cuda_runtime.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>

static void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "CUDA failed: %s\n", cudaGetErrorString(status));
  std::exit(1);
}

int main() {
  constexpr size_t kBytes = size_t{1} << 30;
  constexpr int kCopies = 50;
  char* memory = nullptr;
  check(cudaMalloc(&memory, 2 * kBytes));
  check(cudaMemset(memory, 0x5A, 2 * kBytes));
  const auto seconds = [&] {
    const auto start = std::chrono::steady_clock::now();
    for (int copy = 0; copy < kCopies; copy++)
      check(cudaMemcpyAsync(memory + kBytes, memory, kBytes, cudaMemcpyDeviceToDevice));
    check(cudaDeviceSynchronize());
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  seconds();
  std::printf("%.0f\n", 2e-9 * kBytes * kCopies / seconds());
}
