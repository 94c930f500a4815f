#include "models/layers/decoder_layer.h"

#include "models/layers/blocks.h"
#include "models/layers/layer_input.h"

namespace anywarp {
namespace {

template <class Specs>
std::unique_ptr<Block> block_in(const BlockSite& site, const Specs& spec) {
  return std::visit([&](const auto& kind) { return make_block(site, kind); }, spec);
}

// `factor` multiplies the sum. It needs a post_norm.
void add_block(const Tensor& x, const Pending& block, const std::optional<RmsNorm>& post_norm,
               const Tensor& factor = {}) {
  if (!post_norm) return x += block;
  const Workspace::Scope scope(block.step.workspace);
  ops::add_rms_norm(block.step.workspace, x, block.as(DType::kFloat32), post_norm->norm(), factor);
}

}  // namespace

DecoderLayer::DecoderLayer(Builder& builder, const ModelConfig& config, int index)
    : DecoderLayer({builder, format("model.layers.{}", index), config.hidden_size, config.rms_norm_eps},
                   config.layers[index]) {}

DecoderLayer::DecoderLayer(const BlockSite& site, const LayerSpec& spec)
    : input_layernorm_(site, "input_layernorm"),
      attention_(block_in(site, spec.attention)),
      post_attention_layernorm_(site, "post_attention_layernorm"),
      mlp_(block_in(site, spec.mlp)),
      has_plain_mlp_(std::holds_alternative<MlpSpec>(spec.mlp) && !spec.own_input) {
  if (!spec.post_norms) return;
  post_self_attn_layernorm_.emplace(site, "post_self_attn_layernorm");
  post_mlp_layernorm_.emplace(site, "post_mlp_layernorm");
  if (spec.scaled) layer_scalar_ = site.builder.vector({site.name("layer_scalar"), 1});
  if (!spec.own_input) return;
  own_input_ = make_block(site, *spec.own_input);
  post_per_layer_input_norm_.emplace(site, "post_per_layer_input_norm");
}

void DecoderLayer::forward(const Step& step, const Tensor& x) const {
  attend(step, x);
  feed_forward(step, x);
}

void DecoderLayer::attend(const Step& step, const Tensor& x) const {
  add_block(x, (*attention_)(step, input_layernorm_(x)), post_self_attn_layernorm_);
}

void DecoderLayer::feed_forward(const Step& step, const Tensor& x) const {
  add_block(x, (*mlp_)(step, post_attention_layernorm_(x)), post_mlp_layernorm_, own_input_ ? Tensor() : layer_scalar_);
  if (own_input_) add_block(x, (*own_input_)(step, {x}), post_per_layer_input_norm_, layer_scalar_);
}

}  // namespace anywarp
