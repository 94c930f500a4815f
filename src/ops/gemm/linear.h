#pragma once

#include "core/activation.h"
#include "ops/gemm/matrix.h"
#include "ops/reference.h"
#include "ops/rows/rms_norm.h"
#include "tensor/workspace.h"

namespace anywarp::ops {

// What is fused before and after a matmul. Each part is optional.
struct Fusion {
  Norm norm;                                  // of x, first
  Tensor bias;                                // float32 [rows]
  bool accumulate = false;                    // into `out`, last
  Activation activation = Activation::kSilu;  // of a gated weight
};

// out: [tokens, outputs] (+)= gate(norm(x: [tokens, cols]) weight^T + bias), where the gate applies if the weight is
// gated. x and out are of any float type, and must not overlap. Sums are float32. For a quantised weight, x may be
// rounded to int8 in blocks.
void linear(Workspace& workspace, const Tensor& out, const Tensor& x, const Matrix& weight, const Fusion& fusion = {});

// The same, with one matmul for each piece. With several pieces, `accumulate` is not allowed.
void linear(Workspace& workspace, const Tensor& out, const Tensor& x, const Stack& weight, const Fusion& fusion = {});

// The narrowest type for the input of a matmul with weights of `dtype`. Never float16, which activations can overflow.
DType activation_dtype(const Device& device, DType dtype);

// Up to this many tokens, a matmul never calls the vendor's BLAS, so a step of that size can be recorded as a graph.
constexpr int kMaxReplayTokens = 64;

// Steps of up to so many can be too, if they call no BLAS. Those are padded to a multiple of kGraphPadding.
constexpr int kMaxGraphTokens = 256;
constexpr int kGraphPadding = 16;

// A product has one plan for all numbers of tokens above one of these and up to the next.
inline constexpr std::array kTokenRanges = {
    1, 2, 4, 8, 16, 32, 48, kMaxReplayTokens, 80, 96, 128, 160, 192, kMaxGraphTokens};

}  // namespace anywarp::ops

namespace anywarp::reference {

// x weight^T + bias, with `bias` empty for none. The fused forms are this, rms_norm, glu and add in a row.
Floats linear(const Floats& x, const Floats& weight, int64_t cols, const Floats& bias = {});

}  // namespace anywarp::reference
