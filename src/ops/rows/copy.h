#pragma once

#include "ops/reference.h"
#include "tensor/tensor.h"

namespace anywarp::ops {

// out = in, for any strides and between any float types. The two must not overlap.
void copy(const Tensor& out, const Tensor& in);

// out[..., i] = x[..., order[i]]. Both are contiguous and of one float type; order: int32 [columns].
void take_columns(const Tensor& out, const Tensor& x, const Tensor& order);

// x: contiguous float32 = 0. On a GPU it is a kernel, so it can be part of a replayed step.
void clear(const Tensor& x);

}  // namespace anywarp::ops

namespace anywarp::reference {

// The elements of a view of `data` that starts at `first`.
Floats copy(const Floats& data, int64_t first, const Shape& shape, const Shape& strides);

}  // namespace anywarp::reference
