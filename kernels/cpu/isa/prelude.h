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
//   load(int32)               kLanes numbers
//   loadFactors(int16)        kLanes numbers, as int32
//   addDots(sums, a, b)       sums + the dot product of each lane's pairs
//   addProducts(totals, a, b) totals[i] += lane laneOf(i) of a, times that of b, in 64 bits;
//                             addProducts<true> may rely on all lanes of b being equal
//   loadLevels(int8)          a table of 16 levels, in the form that lookUp wants
//   lookUp(table, indices, n) for each int16 of indices, the level that its nibble n selects
//   store(address, vector)
#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <stdexcept>
#include <utility>

#include "../../common/ring.h"
#include "../../common/sha256.h"
#include "../cpu.h"
#include "../pool.h"

#define TALLYSTICK_PRAGMA(text) _Pragma(#text)

#if defined(SIMDE_VERSION)  // the tests' stand-in for instructions that their processor lacks
#define BEGIN_TARGET(features)
#define END_TARGET
#elif defined(__clang__)
#define BEGIN_TARGET(features) \
  TALLYSTICK_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define END_TARGET TALLYSTICK_PRAGMA(clang attribute pop)
#else
#define BEGIN_TARGET(features) TALLYSTICK_PRAGMA(GCC push_options) TALLYSTICK_PRAGMA(GCC target(features))
#define END_TARGET TALLYSTICK_PRAGMA(GCC pop_options)
#endif

#define UNROLL(count) TALLYSTICK_PRAGMA(GCC unroll count)
