// What every product does with its sums. Constants: Out, kOutputs, kBias, kGated, kAccumulate.
// A gated weight is [gate; up], so output i comes from rows i and kOutputs + i.
#pragma once

#include "kernels/shared/arguments.h"

namespace anywarp {

constexpr int kParts = kGated ? 2 : 1;

// For outputs [col, col + N) of one token, where N divides both col and kOutputs.
// start() only loads, so that the wait can overlap other work.
template <int N>
struct Epilogue {
  Out* out;
  float bias[kParts][N] = {};
  float result[N] = {};

  AW_DEVICE void start(const LinearArguments& args, int token, int col) {
    out = static_cast<Out*>(args.out) + i64(token) * kOutputs + col;
    AW_UNROLL
    for (int part = 0; part < kParts; ++part) {
      if (kBias) load_run(bias[part], args.bias + part * kOutputs + col);
    }
    if (kAccumulate) load_run(result, out);
  }

  AW_DEVICE void finish(const float (&sums)[kParts][N], float scale) {
    AW_UNROLL
    for (int i = 0; i < N; ++i) {
      const auto part = [&](int which) {
        return kBias ? sums[which][i] * scale + bias[which][i] : sums[which][i] * scale;
      };
      const float value = kGated ? silu(part(0)) * part(kParts - 1) : part(0);
      result[i] = kAccumulate ? result[i] + value : value;
    }
    store_run(out, result);
  }
};

}  // namespace anywarp
