#pragma once

#include "ops/reference.h"
#include "tensor/workspace.h"

namespace anywarp::ops {

struct LayerNorm {
  Tensor gain;  // float32 [cols]
  Tensor bias;  // optional, the same
  float eps = 0;
};

// A product whose bias has yet to be added. After a BLAS product, adding it at once would take a pass of its own.
struct Biased {
  Tensor x;     // [rows, cols] of any float type
  Tensor bias;  // optional, float32 [cols]
};

// What a residual stream keeps: the sum where norms come before the blocks, and the result where they come after.
enum class Residual { kSum, kNormalized };

// out = gain * (x - mean(x)) / sqrt(variance(x) + eps) + bias, for each row of [rows, cols]. The two may be of
// different float types, or the same tensor.
void layer_norm(Workspace& workspace, const Tensor& out, const Tensor& x, const LayerNorm& norm);

// out = layer_norm(residual + term.x + term.bias), in one kernel, which also updates the float32 residual.
// `out` may be term.x, or with kNormalized the residual.
void add_layer_norm(Workspace& workspace, const Tensor& out, const Tensor& residual, const Biased& term,
                    const LayerNorm& norm, Residual keep);

}  // namespace anywarp::ops

namespace anywarp::reference {

// `bias` is empty for none.
Floats layer_norm(const Floats& x, const Floats& gain, const Floats& bias, float eps);

}  // namespace anywarp::reference
