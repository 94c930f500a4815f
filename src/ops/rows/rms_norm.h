#pragma once

#include "ops/reference.h"
#include "tensor/workspace.h"

namespace anywarp::ops {

// An absent gain means no norm.
struct Norm {
  Tensor gain;  // float32 [cols]
  float eps = 0;
};

// out = gain * x / sqrt(mean(x^2) + eps), for each row of [rows, cols].
void rms_norm(Workspace& workspace, const Tensor& out, const Tensor& x, const Norm& norm);

// residual += rms_norm(x), in one kernel. The two may be of different float types. factor: optional, float32 [1],
// multiplies the sum.
void add_rms_norm(Workspace& workspace, const Tensor& residual, const Tensor& x, const Norm& norm,
                  const Tensor& factor = {});

// rms_norm() on a GPU, which also prepares a matmul's input. `out` may be wider than x, and is padded with
// zeros. Without a norm, and given `scales` [rows], each row is divided by what keeps it within float16's range.
void normalize_on_gpu(const Tensor& out, const Tensor& x, const Norm& norm, const Tensor& scales = {});

}  // namespace anywarp::ops

namespace anywarp::reference {

Floats rms_norm(const Floats& x, const Floats& gain, float eps);

}  // namespace anywarp::reference
