// linear() on a GPU, after its checks: the choice of kernel and launch shape.
#pragma once

#include "ops/dispatch.h"
#include "ops/linear.h"

namespace anywarp::ops {

constexpr int64_t kCoreRegisters = 65536;

struct Product {
  GpuDevice& gpu;
  const Tensor& out;
  const Matrix& weight;
  const Fusion& fusion;
  bool fresh_weight = false;  // made by a kernel that may still be running

  int parts() const { return weight.gated() ? 2 : 1; }

  // With the constants of kernels/gpu/epilogue.h.
  Kernel kernel(std::string_view file, int threads) const {
    return Kernel(file, threads)
        .type("Out", out.dtype())
        .constant("kOutputs", weight.outputs())
        .flag("kBias", static_cast<bool>(fusion.bias))
        .flag("kGated", weight.gated())
        .flag("kAccumulate", fusion.accumulate);
  }

  LinearArguments arguments(const Tensor& result, const Tensor& x, const Tensor& scales) const {
    return {.out = result.data(),
            .x = x.data(),
            .weight = weight.tensor().data(),
            .bias = fusion.bias.data<float>(),
            .gain = fusion.norm.gain.data<float>(),
            .scales = scales.data<float>(),
            .column_order = weight.column_order().data<int>(),
            .tokens = static_cast<int>(x.size(0)),
            .eps = fusion.norm.eps};
  }

  struct Operand {
    Tensor x;
    Tensor scales;  // optional: what each of its rows must be multiplied by
  };

  // x, normalised and in the weight's type, as matrix units take it.
  Operand operand(Workspace& workspace, const Tensor& x, bool tiled = false) const;
};

void dense_linear_on_gpu(Workspace& workspace, const Product& product, const Tensor& x);

// x has its columns in the weight's order, unless takes_any_order().
void packed_linear_on_gpu(Workspace& workspace, const Product& product, const Tensor& x);
bool takes_any_order(const Product& product);

// Unpacks the rows that `ids` names, as embedding() does; without ids, all of them.
void expand_on_gpu(const Tensor& out, const Matrix& weight, const Tensor& ids = {}, const Tensor& last_tokens = {});

}  // namespace anywarp::ops
