#pragma once

#include <cmath>
#include <optional>
#include <span>

#include "ops/reference.h"
#include "tensor/workspace.h"

namespace anywarp::ops {

struct EncoderHeads {
  int heads = 0;
  int head_dim = 0;               // even, at most kMaxHeadDim
  DType dtype = DType::kFloat32;  // the model's: what a GPU multiplies in
  std::optional<float> scale;     // of the scores; by default 1 / sqrt(head_dim)

  float score_scale() const { return scale.value_or(1 / std::sqrt(static_cast<float>(head_dim))); }
  int64_t width() const { return int64_t{heads} * head_dim; }
};

struct EncoderInputs {
  Tensor qkv;     // [tokens, 3 * width] of any float type: queries, keys, values
  Tensor bias;    // optional, float32 [3 * width]: added first. Here it is free, unlike after a BLAS product
  Tensor angles;  // optional, float32 [tokens, head_dim]: cosines, then sines. They rotate queries and keys, as rope()
};

// Sequences one after the other, without padding. Sequence i has the tokens [starts[i], starts[i + 1]).
struct FlatBatch {
  static constexpr int kMaxSequences = 65535;  // a GPU's grid

  std::span<const int32_t> starts;  // from 0 to the number of tokens
  Tensor device_starts;             // the same, as int32 on the device
};

// The type in which an encoder passes rows to its products, and attention gives its result.
inline DType encoder_dtype(const Device& device, DType dtype) { return device.is_gpu() ? dtype : DType::kFloat32; }

// Each token attends to all tokens of its own sequence. out: [tokens, width] of encoder_dtype().
// A GPU reads qkv in place if it is of heads.dtype and nothing is rotated. Otherwise a copy is made first.
void encoder_attention(Workspace& workspace, const Tensor& out, const EncoderInputs& inputs, const EncoderHeads& heads,
                       const FlatBatch& batch);

}  // namespace anywarp::ops

namespace anywarp::reference {

// `bias` and `angles` are empty for none.
Floats encoder_attention(const Floats& qkv, const Floats& bias, const Floats& angles, const ops::EncoderHeads& heads,
                         std::span<const int32_t> starts);

}  // namespace anywarp::reference
