#pragma once

#include "kernels/cpu/gemm/strips.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/primitives.h"

namespace anywarp::cpu {

// Where one strip's sums for `tokens` go in a matmul's result.
template <class Matrix>
TileOutput tile_output(const LinearWith<Matrix>& linear, const StripLayout& layout, int64_t strip, Range tokens,
                       const float* sums) {
  const int64_t row = strip * layout.strip_outputs;
  const int64_t out_stride = std::max(linear.out_stride, layout.outputs);
  return {.out = linear.out + tokens.begin * out_stride + row,
          .out_stride = out_stride,
          .tokens = static_cast<int>(tokens.size()),
          .width = static_cast<int>(std::min(layout.strip_outputs, layout.outputs - row)),
          .accumulate = linear.accumulate,
          .gated = layout.gated,
          .activation = linear.activation,
          .sums = sums,
          .bias = linear.bias != nullptr ? linear.bias + row : nullptr};
}

}  // namespace anywarp::cpu
