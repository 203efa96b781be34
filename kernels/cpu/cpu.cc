// The one place where an instruction set is chosen.
#include "cpu.h"

namespace tallystick::cpu {

namespace avx512vnni {
std::unique_ptr<Machine> open(Program, Options);
}
namespace avxvnni {
std::unique_ptr<Machine> open(Program, Options);
}
namespace avx2 {
std::unique_ptr<Machine> open(Program, Options);
}
namespace neon {
std::unique_ptr<Machine> open(Program, Options);
}
namespace portable {
std::unique_ptr<Machine> open(Program, Options);
}

std::vector<InstructionSet> instructionSets() {
  std::vector<InstructionSet> sets;
#ifdef TALLYSTICK_X86
  if (__builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    const auto openWinograd = [](Program program, Options options) {
      options.winograd = true;
      return avx512vnni::open(std::move(program), options);
    };
    sets = {{"avx512vnni", avx512vnni::open}, {"avx512winograd", openWinograd}};
    // At this width, only AMD's cores have more adders than multipliers.
    if (__builtin_cpu_is("amd")) std::swap(sets[0], sets[1]);
  }
#ifdef TALLYSTICK_AVXVNNI
  if (__builtin_cpu_supports("avxvnni")) sets.push_back({"avxvnni", avxvnni::open});
#endif
  if (__builtin_cpu_supports("avx2")) sets.push_back({"avx2", avx2::open});
#endif
#ifdef TALLYSTICK_ARM
  sets.push_back({"neon", neon::open});
#endif
  sets.push_back({"portable", portable::open});
  return sets;
}

}  // namespace tallystick::cpu
