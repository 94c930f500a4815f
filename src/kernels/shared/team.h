// Small ops on rows are written once for all devices, as functions of a team: a block on a GPU (gpu/team.h), and one
// thread on the CPU (cpu/team.h). Their sizes are arguments, since their time is that of a launch. A team has:
//
//   x, y            its place in the grid
//   first(), size() a member takes the items first(), first() + size(), ...
//   sum(value)      over all members, which must all call it
//   sync()          after it, each member sees what the others wrote to row()
//   row()           kTeamFloats of scratch
//   load, store     an element of the model's float type
#pragma once

#ifndef AW_KERNEL
#include <cmath>
#endif
#ifndef AW_DEVICE
#define AW_DEVICE inline
#endif

namespace anywarp {

constexpr int kTeamFloats = 1024;
constexpr int kTeamColumns = 256;  // of a wide row that one team takes, where a row needs no sum

// Where row `index` starts.
AW_DEVICE constexpr long long start_of_row(long long index, long long width) { return index * width; }

AW_DEVICE float logistic(float x) { return 1 / (1 + expf(-x)); }

// The end of the columns from y * kTeamColumns on.
AW_DEVICE constexpr int end_of_columns(int y, int width) {
  return (y + 1) * kTeamColumns < width ? (y + 1) * kTeamColumns : width;
}

}  // namespace anywarp
