// linear() on a GPU, after its checks. plan.h has the choice of kernel and launch shape.
#pragma once

#include "ops/dispatch.h"
#include "ops/gemm/linear.h"
#include "ops/rows/activation_constants.h"

namespace anywarp::ops {

constexpr int64_t kCoreRegisters = 65536;
constexpr int64_t kMostRegistersInFlight = 200;  // of a thread, that loads may be on their way to
constexpr int kPanelBytes = 128;                 // of a row of a bulk copy that groups of warps multiply

// A block of 256 threads in warps of 64 puts one on each SIMD. It takes a second block to hide their waits.
inline int64_t preferred_shared_bytes(const Target& target) {
  return target.warp_size == 64 ? target.shared_bytes / 2 - 64 : target.dynamic_shared_bytes();
}

// A grouped GEMM: how one launch covers several matrices of a set. kernels/shared/routing.h has the kinds.
// Its bias has a row for each number that `groups` may have.
struct Grouping {
  int kind = kUngrouped;
  int64_t count = 1;  // heads, pairs or segments
  int64_t rows = 0;   // the most rows that one of those has
  Tensor groups;
  int64_t first_matrix = 0;  // the number that `groups` has for the weight's first member
  int64_t fan_out = 1;
  Tensor sources;  // optional, int32: the row of x for each row of the result
};

struct Product {
  GpuDevice& gpu;
  const Tensor& out;
  const Matrix& weight;
  const Fusion& fusion;
  bool fresh_weight = false;  // written earlier in this step, so it must not be fetched early
  Grouping grouping;

  int64_t tokens() const { return grouping.kind == kUngrouped ? out.size(0) : grouping.rows; }
  int parts() const { return weight.gated() ? 2 : 1; }

  // With the constants of kernels/gpu/gemm/epilogue.h.
  Kernel kernel(std::string_view file, int threads) const {
    return with_activation(Kernel(file, threads), weight.gated() ? fusion.activation : Activation())
        .type("Out", out.dtype())
        .constant("kOutputs", weight.outputs())
        .constant("kOutStride", tokens() > 1 && grouping.kind == kUngrouped ? out.strides()[0] : weight.outputs())
        .flag("kBias", static_cast<bool>(fusion.bias))
        .flag("kGated", weight.gated())
        .flag("kAccumulate", fusion.accumulate)
        .constant("kGrouping", grouping.kind);
  }

  LinearArguments arguments(const Tensor& result, const Tensor& x, const Tensor& scales) const {
    return {.out = result.data(),
            .x = x.data(),
            .weight = weight.tensor().data(),
            .bias = fusion.bias.data<float>(),
            .gain = fusion.norm.gain.data<float>(),
            .scales = scales.data<float>(),
            .column_order = weight.column_order().data<int>(),
            .tokens = static_cast<int>(grouping.kind == kUngrouped ? x.size(0) : grouping.rows),
            .eps = fusion.norm.eps,
            .groups = grouping.groups.data<int>(),
            .matrix_bytes = weight.member_bytes(),
            .first_matrix = static_cast<int>(grouping.first_matrix),
            .matrices = static_cast<int>(weight.count()),
            .fan_out = static_cast<int>(grouping.fan_out)};
  }

  void launch(const Kernel& chosen, Grid grid, const Tensor& x, const Tensor& scales = {}) const {
    gpu.launch(chosen, {grid.x, grid.y, grouping.count}, arguments(out, x, scales));
  }

  struct Operand {
    Tensor x;
    Tensor scales;  // optional: what each of its rows must be multiplied by
  };

  // x, normalised and in the weight's type, as matrix units take it.
  Operand operand(Workspace& workspace, const Tensor& x) const;
};

// A product with a small weight takes no longer than its launch. It gets one kernel for any number of tokens, which
// saves compiling the others.
inline bool is_small(const Matrix& weight) { return weight.count() * weight.rows() <= 2048 && weight.cols() <= 256; }

// x has its columns in the weight's order, unless takes_any_order().
void linear_on_gpu(Workspace& workspace, const Product& product, const Tensor& x);
bool takes_any_order(const Product& product);

// How many of `count` experts to dequantise at a time (a wave), if each then takes `bytes`. Waves are about equal.
int64_t wave_size(int64_t count, int64_t bytes);

// Runs the part of a grouped GEMM that uses `unpacked`, which holds the weight's members from `first` on, dequantised.
void multiply_wave(Workspace& workspace, const Product& product, const Product::Operand& operand,
                   const Matrix& unpacked, int64_t first);

// Unpacks the rows that `ids` names, as embedding() does; without ids, all of them.
void expand_on_gpu(const Tensor& out, const Matrix& weight, const Tensor& ids = {}, const Tensor& last_tokens = {},
                   float scale = 1);

}  // namespace anywarp::ops
