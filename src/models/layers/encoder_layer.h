#pragma once

#include "models/layers/basic.h"
#include "models/pooling_specs.h"
#include "ops/attention/encoder_attention.h"
#include "ops/rows/layer_norm.h"

namespace anywarp {

ops::LayerNorm declare_layer_norm(const BlockSite& site, std::string_view module, float eps);

// One layer of EncoderSpec. Each product leaves its bias to the op that reads it, so a layer is eight launches.
class EncoderLayer {
 public:
  EncoderLayer(const BlockSite& site, const EncoderSpec& spec);

  // Both are [tokens, hidden], and hold the same values before and after: `stream` in float32, and x as products take
  // them, in ops::encoder_dtype(). They may be one tensor.
  void forward(const Step& step, const ops::FlatBatch& batch, const Tensor& stream, const Tensor& x) const;

 private:
  struct Projection {
    Projection(const BlockSite& site, std::vector<Part> modules, int64_t cols);
    ops::Biased operator()(const Step& step, const Tensor& x) const { return {product(step, {x}).as(x.dtype()), bias}; }

    Linear product;
    Tensor bias;
  };

  ops::EncoderHeads heads_;
  ops::Gelu gelu_;
  Projection qkv_proj_;
  Projection o_proj_;
  ops::LayerNorm attention_sum_norm_;
  Projection up_proj_;
  Projection down_proj_;
  ops::LayerNorm mlp_sum_norm_;
};

}  // namespace anywarp
