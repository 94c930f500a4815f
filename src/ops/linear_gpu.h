#pragma once

#include "ops/linear.h"

namespace anywarp::ops {

// linear() after its checks: the choice of kernel and launch shape.
void linear_on_gpu(Workspace& workspace, const Tensor& out, const Tensor& x, const Matrix& weight,
                   const Fusion& fusion);

}  // namespace anywarp::ops
