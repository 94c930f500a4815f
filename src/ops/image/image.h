// What a vision tower does before its first layer, and rotary angles over rows and columns.
//
// `places` are int32 [patches, 2]: each patch's row and column in its image, counted in patches.
#pragma once

#include "kernels/shared/image.h"
#include "tensor/tensor.h"

namespace anywarp::ops {

// out: float32 [patches, 3 * side * side], each by channel, line and column. pixels: uint8 [height, width, 3].
void cut_patches(const Tensor& out, const Tensor& pixels, const Tensor& places, int side, const PixelNorm& norm);

// out: float32 [rows * columns, width] = the table, stretched bilinearly so that its corners are the image's.
// table: float32 [side, side, width].
void interpolate_positions(const Tensor& out, const Tensor& table, const Tensor& places, int rows, int columns);

// As rotary_angles(), for tokens that have a position on each of several axes. positions: int32 [tokens, axes].
// Pair i turns with the position on axis axes[i]; axes: int32 [head_dim / 2].
void axial_angles(const Tensor& angles, const Tensor& positions, const Tensor& axes, const Tensor& inverse_frequencies,
                  float magnitude);

}  // namespace anywarp::ops
