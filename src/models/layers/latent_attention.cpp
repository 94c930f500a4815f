// Multi-head latent attention (MLA). Ranks divide the heads. Each keeps the whole latent, which all heads read.
#include "ops/attention/latent_attention.h"

#include <cmath>

#include "models/layers/blocks.h"
#include "models/layers/paged_cache.h"

namespace anywarp {
namespace {

constexpr float kLatentEps = 1e-6F;  // whatever the config has for the other norms

// Straight from the input, or through a narrow latent of their own.
class LatentQueries {
 public:
  LatentQueries(const BlockSite& site, const LatentAttentionSpec& spec, const Split& heads)
      : q_proj_(site,
                {{spec.query_rank > 0 ? "q_b_proj" : "q_proj", heads.per_head(spec.plain_dim + spec.rotary.dim())}},
                spec.query_rank > 0 ? spec.query_rank : site.hidden_size) {
    if (spec.query_rank > 0)
      compression_ = {Linear(site, {{"q_a_proj", spec.query_rank}}, site.hidden_size, {.bias = spec.bias}),
                      RmsNorm(site.builder, site.name("q_a_layernorm"), spec.query_rank, kLatentEps)};
  }

  Pending operator()(const Step& step, const Input& input) const {
    if (!compression_) return q_proj_(step, input);
    const auto& [q_a_proj, q_a_layernorm] = *compression_;
    return q_proj_(step, q_a_layernorm(q_a_proj(step, input).as(DType::kFloat32)));
  }

 private:
  Linear q_proj_;
  std::optional<std::pair<Linear, RmsNorm>> compression_;
};

class LatentAttention final : public Block {
 public:
  LatentAttention(const BlockSite& site, const LatentAttentionSpec& spec, const Split& heads)
      : heads_{.heads = heads.heads(),
               .rank = spec.rank,
               .plain_dim = spec.plain_dim,
               .rotary_dim = spec.rotary.dim(),
               .value_dim = spec.value_dim,
               .interleaved = spec.interleaved,
               .scale = static_cast<float>(spec.rotary.score_growth / std::sqrt(spec.plain_dim + spec.rotary.dim()))},
        queries_(site, spec, heads),
        kv_a_proj_(site, {{"kv_a_proj_with_mqa", spec.rank + spec.rotary.dim()}}, site.hidden_size,
                   {.bias = spec.bias}),
        kv_a_layernorm_(site.builder, site.name("kv_a_layernorm"), spec.rank, kLatentEps),
        kv_b_proj_(site.builder.head_matrices(site.name("kv_b_proj.weight"), heads, spec.plain_dim, spec.value_dim,
                                              spec.rank)),
        o_proj_(site, {{"o_proj", site.hidden_size}}, heads.per_head(spec.value_dim), {.bias = spec.bias}),
        rotary_(site.builder.rotary(spec.rotary)),
        cache_(site, heads_.page_bytes(site.builder.device(), site.builder.dtype(), site.builder.cache_format())) {}

  Pending operator()(const Step& step, const Input& input) const override {
    const Tensor attended =
        step.workspace.take(DType::kFloat32, {step.tokens(), int64_t{heads_.heads} * heads_.value_dim});
    const Workspace::Scope scope(step.workspace);
    const ops::LatentInputs inputs{.queries = queries_(step, input).as(DType::kFloat32),
                                   .compressed = kv_a_proj_(step, input).as(DType::kFloat32),
                                   .angles = step.angles(rotary_),
                                   .norm = kv_a_layernorm_.norm(),
                                   .keys = kv_b_proj_.first,
                                   .values = kv_b_proj_.second};
    ops::latent_attention(step.workspace, attended, inputs, heads_, cache_.in(step), cache_.batch(step));
    return o_proj_(step, {attended});
  }

 private:
  ops::LatentHeads heads_;
  LatentQueries queries_;
  Linear kv_a_proj_;
  RmsNorm kv_a_layernorm_;
  std::pair<ops::Matrix, ops::Matrix> kv_b_proj_;
  Linear o_proj_;
  RotaryHandle rotary_;
  PagedCache cache_;
};

}  // namespace

std::unique_ptr<Block> make_block(const BlockSite& layer, const LatentAttentionSpec& spec) {
  return std::make_unique<LatentAttention>(layer.inside("self_attn"), spec,
                                           layer.builder.split(Axis::heads("attention heads", spec.heads, spec.heads)));
}

}  // namespace anywarp
