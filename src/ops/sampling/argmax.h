#pragma once

#include <span>

#include "ops/reference.h"
#include "tensor/workspace.h"

namespace anywarp::ops {

// out: int32 [rows]; x: [rows, cols]. The first of equal values wins, and NaNs are passed over.
void argmax(Workspace& workspace, const Tensor& out, const Tensor& x);

}  // namespace anywarp::ops

namespace anywarp::reference {

int32_t argmax(std::span<const float> row);

}  // namespace anywarp::reference
