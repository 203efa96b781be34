// Each file in this folder defines a few primitives, then includes ops/machine.h, the one kernel source, in a
// namespace of its own.
//
// Everything that the files share is included here, before any of them turns on its instruction set. So no shared
// inline function is compiled with instructions that another processor lacks, whichever copy the linker keeps.
//
// The primitives, over a Vector of kLanes int32, each of which can also be a pair of int16:
//   kTile                     lists multiplied at once; 2 * kTile vectors must fit the registers
//   broadcast(pair)           one int32 in every lane
//   loadPairs(int8 or int16)  kLanes pairs, as int16
//   loadFactors(int16)        kLanes numbers, as int32
//   addDots(sums, a, b)       sums + the dot product of each lane's pairs
//   addProducts(totals, a, b) totals[i] += lane laneOf(i) of a, times that of b, in 64 bits
//   lookUp(levels, bytes, low, high)  the levels that the low and the high halves of a vector of bytes select
//   store(int32, vector)
#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <stdexcept>
#include <utility>

#include "../../common/ring.h"
#include "../cpu.h"
#include "../pool.h"

#define TALLYSTICK_PRAGMA(text) _Pragma(#text)

#ifdef __clang__
#define BEGIN_TARGET(features) \
  TALLYSTICK_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define END_TARGET TALLYSTICK_PRAGMA(clang attribute pop)
#else
#define BEGIN_TARGET(features) TALLYSTICK_PRAGMA(GCC push_options) TALLYSTICK_PRAGMA(GCC target(features))
#define END_TARGET TALLYSTICK_PRAGMA(GCC pop_options)
#endif

#define UNROLL(count) TALLYSTICK_PRAGMA(GCC unroll count)
