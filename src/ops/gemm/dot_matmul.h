// Quantised products by int8 dot products, for cards without matrix units: how kernels/gpu/quant/packed_dot.h is
// launched.
#pragma once

#include "ops/gemm/linear_gpu.h"

namespace anywarp::ops {

bool has_dot_products(const Target& target, const Matrix& weight);

}  // namespace anywarp::ops
