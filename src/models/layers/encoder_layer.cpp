#include "models/layers/encoder_layer.h"

namespace anywarp {

ops::LayerNorm declare_layer_norm(const BlockSite& site, std::string_view module, float eps) {
  return {site.builder.vector({site.name(module) + ".weight", site.hidden_size}),
          site.builder.vector({site.name(module) + ".bias", site.hidden_size}), eps};
}

EncoderLayer::Projection::Projection(const BlockSite& site, std::vector<Part> modules, int64_t cols)
    : product(site, modules, cols) {
  for (Part& module : modules) module.name = site.name(module.name) + ".bias";
  bias = site.builder.joined_vector(modules);
}

EncoderLayer::EncoderLayer(const BlockSite& site, const EncoderSpec& spec)
    : heads_{.heads = spec.heads, .head_dim = site.hidden_size / spec.heads, .dtype = site.builder.dtype()},
      gelu_(spec.gelu),
      qkv_proj_(site.inside("self_attn"),
                {{"q_proj", site.hidden_size}, {"k_proj", site.hidden_size}, {"v_proj", site.hidden_size}},
                site.hidden_size),
      o_proj_(site, {{"self_attn.o_proj", site.hidden_size}}, site.hidden_size),
      attention_sum_norm_(declare_layer_norm(site, "attention_sum_norm", spec.layer_norm_eps)),
      up_proj_(site, {{"mlp.up_proj", spec.mlp_width}}, site.hidden_size),
      down_proj_(site, {{"mlp.down_proj", site.hidden_size}}, spec.mlp_width),
      mlp_sum_norm_(declare_layer_norm(site, "mlp_sum_norm", spec.layer_norm_eps)) {}

void EncoderLayer::forward(const Step& step, const ops::FlatBatch& batch, const Tensor& stream, const Tensor& x) const {
  Workspace& workspace = step.workspace;
  {
    const Workspace::Scope of_attention(workspace);
    const ops::Biased qkv = qkv_proj_(step, x);
    const Tensor attended = workspace.take(x.dtype(), x.shape());
    ops::encoder_attention(workspace, attended, {qkv.x, qkv.bias}, heads_, batch);
    ops::add_layer_norm(workspace, x, stream, o_proj_(step, attended), attention_sum_norm_, ops::Residual::kNormalized);
  }
  const Workspace::Scope of_mlp(workspace);
  const ops::Biased up = up_proj_(step, x);
  ops::gelu(workspace, up.x, up.x, up.bias, gelu_);
  ops::add_layer_norm(workspace, x, stream, down_proj_(step, up.x), mlp_sum_norm_, ops::Residual::kNormalized);
}

}  // namespace anywarp
