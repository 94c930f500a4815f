// A block as the team of kernels/shared/team.h. Constants: Element.
#pragma once

#include "kernels/shared/team.h"

namespace anywarp {

struct Team {
  int x;
  int y;

  static AW_DEVICE int first() { return thread_index(); }
  static AW_DEVICE int size() { return kThreads; }
  static AW_DEVICE float sum(float value) { return block_reduce<kThreads>(value, Sum{}); }
  static AW_DEVICE void sync() { barrier(); }
  static AW_DEVICE float* row() {
    AW_SHARED float values[kTeamFloats];
    return values;
  }
  static AW_DEVICE float load(const void* from, i64 index) {
    return to_float(static_cast<const Element*>(from)[index]);
  }
  static AW_DEVICE void store(void* to, i64 index, float value) {
    static_cast<Element*>(to)[index] = from_float<Element>(value);
  }
};

// The first line of a team's kernel.
AW_DEVICE Team begin_team() {
  begin_kernel();
  return {block_x(), block_y()};
}

}  // namespace anywarp
