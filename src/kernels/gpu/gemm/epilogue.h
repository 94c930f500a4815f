// The epilogue of every matmul: bias, gated activation, and adding to the residual. A gated weight is [gate; up], so
// output i comes from rows i and kOutputs + i.
// Constants: Out, kOutputs, kOutStride, kBias, kGated, kAccumulate, kGrouping, and those of rows/activation.h.
#pragma once

#include "kernels/gpu/rows/activation.h"
#include "kernels/shared/arguments.h"

namespace anywarp {

constexpr int kParts = kGated ? 2 : 1;

// In a grouped GEMM, narrows the arguments to this block's matrix and rows. False if it has none. Rows of x are
// kXStride apart.
template <class X, int kXStride>
AW_DEVICE bool enter_group(LinearArguments& args) {
  if constexpr (kGrouping != kUngrouped) {
    Segment own = {block_z(), block_z() * args.tokens, args.tokens};
    if (kGrouping != kByHead) await_previous_kernel();
    if (kGrouping == kByPair) own.matrix = args.groups[block_z()];
    if (kGrouping == kBySegment) own = reinterpret_cast<const Segment*>(args.groups)[block_z()];
    if (own.rows == 0 || u32(own.matrix - args.first_matrix) >= u32(args.matrices)) return false;
    const int x_row = kGrouping == kByPair ? block_z() / args.fan_out : own.first_row;
    args.weight = static_cast<const char*>(args.weight) + (own.matrix - args.first_matrix) * args.matrix_bytes;
    args.x = static_cast<const X*>(args.x) + i64(x_row) * kXStride;
    args.out = static_cast<Out*>(args.out) + i64(own.first_row) * kOutputs;
    if (args.scales != nullptr) args.scales += x_row;
    if constexpr (kBias) args.bias += i64(own.matrix) * (kParts * kOutputs);
    args.tokens = own.rows;
  }
  return true;
}

// For outputs [col, col + N) of one token, where N divides both col and kOutputs. start() only issues loads, so that
// their latency can overlap other work.
template <int N>
struct Epilogue {
  Out* out;
  float bias[kParts][N] = {};
  float result[N] = {};

  AW_DEVICE void start(const LinearArguments& args, int token, int col) {
    out = static_cast<Out*>(args.out) + i64(token) * kOutStride + col;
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
      const float value = kGated ? activate(part(0)) * up_factor(part(kParts - 1)) : part(0);
      result[i] = kAccumulate ? result[i] + value : value;
    }
    store_run(out, result);
  }
};

}  // namespace anywarp
