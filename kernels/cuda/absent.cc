// Takes the place of machine.cu where there is no nvcc.
#include "cuda.h"

namespace tallystick::cuda {
namespace {

Failure notBuilt() {
  return {"backend-unavailable",
          "the cuda back end is not built; install nvcc 12 or later, then run \"npm run build:addon\" in Tallystick's "
          "folder"};
}

}  // namespace

Gpu findGpu() { throw notBuilt(); }

std::unique_ptr<Machine> open(Program, Options) { throw notBuilt(); }

}  // namespace tallystick::cuda
