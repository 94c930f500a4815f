// What every product does with its sums. Constants: Out, kOutputs, kBias, kGated, kAccumulate.
// A gated weight is [gate; up], so output i comes from rows i and kOutputs + i.
#pragma once

#include "kernels/shared/arguments.h"

namespace anywarp {

constexpr int kParts = kGated ? 2 : 1;

// Finishes outputs [col, col + N) of one token, where N divides both col and kOutputs.
template <int N>
AW_DEVICE void finish(const LinearArguments& args, int token, int col, float (&sums)[kParts][N], float scale) {
  AW_UNROLL for (int part = 0; part < kParts; ++part) {
    float bias[N] = {};
    if (kBias) load_run(bias, args.bias + part * kOutputs + col);
    AW_UNROLL for (int i = 0; i < N; ++i) sums[part][i] = sums[part][i] * scale + bias[i];
  }
  Out* out = static_cast<Out*>(args.out) + i64(token) * kOutputs + col;
  float result[N] = {};
  if (kAccumulate) load_run(result, out);
  AW_UNROLL for (int i = 0; i < N; ++i) result[i] += kGated ? silu(sums[0][i]) * sums[kParts - 1][i] : sums[0][i];
  store_run(out, result);
}

}  // namespace anywarp
