#pragma once

#include <span>

#include "ops/reference.h"
#include "tensor/workspace.h"

namespace anywarp::ops {

// angles: float32 [tokens, head_dim] = magnitude * (cosines, then sines) of position * inverse frequency. Made once a
// step for all layers. positions: int32 [tokens]; inverse_frequencies: float32 [head_dim / 2].
void rotary_angles(const Tensor& angles, const Tensor& positions, const Tensor& inverse_frequencies, float magnitude);

// Rotates x: [tokens, heads, head_dim], pairing element i with i + head_dim / 2. `out` may be x.
void rope(Workspace& workspace, const Tensor& out, const Tensor& x, const Tensor& angles);

}  // namespace anywarp::ops

namespace anywarp::reference {

Floats rotary_angles(std::span<const int32_t> positions, const Floats& inverse_frequencies, float magnitude);
Floats rope(const Floats& x, const Floats& angles, int heads, int head_dim);

}  // namespace anywarp::reference
