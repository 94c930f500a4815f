#pragma once

#include "ops/reference.h"
#include "tensor/workspace.h"

namespace anywarp::ops {

enum class Gelu {
  kExact,  // x Phi(x), with the normal distribution function
  kTanh,
};

// out = GELU(x + bias), for [rows, cols] of any float types. `out` may be x. bias: float32 [cols], optional. Give a
// product's bias here: after a BLAS product, adding it at once would take a pass of its own.
void gelu(Workspace& workspace, const Tensor& out, const Tensor& x, const Tensor& bias, Gelu form);

}  // namespace anywarp::ops

namespace anywarp::reference {

// `bias` is empty for none.
Floats gelu(const Floats& x, const Floats& bias, ops::Gelu form);

}  // namespace anywarp::reference
