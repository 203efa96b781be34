#pragma once

#include <memory>
#include <string>

#include "../common/machine.h"

namespace tallystick::cuda {

// Each tuned path can be turned off alone, which leaves its work to the plain kernels. src/host/cuda.ts names them.
struct Options {
  bool ring;
  bool dp4a, tensorLinear, tensorAttention, fusion, graphs;
};

struct Gpu {
  std::string name;
  size_t freeBytes;
};

// The first visible GPU, which is the one that machines run on. Without one, a Failure says why.
Gpu findGpu();

std::unique_ptr<Machine> open(Program, Options);

}  // namespace tallystick::cuda
