#pragma once

#include <memory>
#include <string>

#include "../common/machine.h"

namespace tallystick::cpu {

struct Options {
  bool ring;
  int threads;
  bool winograd = false;
};

struct InstructionSet {
  std::string name;
  std::unique_ptr<Machine> (*open)(Program, Options);
};

// Those that this processor can run, best first.
std::vector<InstructionSet> instructionSets();

}  // namespace tallystick::cpu
