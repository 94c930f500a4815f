#pragma once

#include <span>

#include "ops/reference.h"
#include "tensor/tensor.h"

namespace anywarp::ops {

// Row i of `out` is the mean of the rows [ranges[i][0], ranges[i][1]) of x. Both are float32.
// ranges: int32 [rows of out, 2], each within x and not empty.
void mean_rows(const Tensor& out, const Tensor& x, const Tensor& ranges);

}  // namespace anywarp::ops

namespace anywarp::reference {

Floats mean_rows(const Floats& x, int64_t cols, std::span<const int32_t> ranges);

}  // namespace anywarp::reference
