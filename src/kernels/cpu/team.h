// One thread as the team of kernels/shared/team.h.
#pragma once

#include "core/dtype.h"
#include "kernels/shared/team.h"

namespace anywarp::cpu {

struct Team {
  static constexpr int first() { return 0; }
  static constexpr int size() { return 1; }
  static float sum(float value) { return value; }
  static void sync() {}
  float* row() const { return scratch; }
  float load(const void* from, int64_t index) const { return load_float(from, dtype, index); }
  void store(void* to, int64_t index, float value) const { store_float(to, dtype, index, value); }

  int x;
  int y;
  DType dtype;
  float* scratch;
};

}  // namespace anywarp::cpu
