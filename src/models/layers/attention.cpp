// Grouped-query attention with rotary positions. Ranks divide the heads.
#include "models/layers/blocks.h"
#include "models/layers/paged_cache.h"
#include "ops/attention/projection_norm.h"

namespace anywarp {
namespace {

ops::AttentionHeads heads_held(const AttentionSpec& spec, const Split& heads) {
  return {.heads = heads.heads(),
          .kv_heads = heads.groups(),
          .head_dim = spec.head_dim,
          .rotary_dim = spec.rotary.dim(),
          .interleaved = spec.interleaved,
          .gated = spec.gated,
          .window = spec.window,
          .scale = spec.scale,
          .kv_parts = spec.cache_layer      ? 0
                      : spec.keys_as_values ? 1
                                            : 2,
          .value_norms = spec.value_norms,
          .query_span = spec.query_span,
          .query_growth = spec.query_growth};
}

std::vector<Part> qkv_parts(const ops::AttentionHeads& sizes, const Split& heads) {
  std::vector<Part> parts{{"q_proj", heads.per_head(int64_t{sizes.head_dim} * (sizes.gated ? 2 : 1))}};
  if (sizes.kv_parts > 0) parts.push_back({"k_proj", heads.per_group(sizes.head_dim)});
  if (sizes.kv_parts > 1) parts.push_back({"v_proj", heads.per_group(sizes.head_dim)});
  return parts;
}

PagedCache cache_for(const BlockSite& site, const AttentionSpec& spec, const ops::AttentionHeads& heads) {
  if (spec.cache_layer) return {site, *spec.cache_layer, format("model.layers.{}.self_attn", *spec.cache_layer)};
  return {site, heads.page_bytes(site.builder.dtype(), site.builder.cache_format()), spec.window};
}

// Where several ranks keep one key head, the first of them counts its squares.
ops::ProjectionNorms declare_projection_norms(const BlockSite& site, const AttentionSpec& spec, const Split& heads) {
  const Extent queries = heads.per_head(spec.head_dim);
  const Extent keys = heads.per_group(spec.head_dim);
  return {.gains = {site.builder.vector({site.name("q_norm.weight"), queries}),
                    site.builder.vector({site.name("k_norm.weight"), keys})},
          .shares = {1.0F / queries.whole(), heads.share.members.first == 0 ? 1.0F / keys.whole() : 0},
          .eps = site.rms_norm_eps,
          .sum_over_ranks = site.builder.sum_over_ranks()};
}

class Attention final : public Block {
 public:
  Attention(const BlockSite& site, const AttentionSpec& spec, const Split& heads)
      : heads_(heads_held(spec, heads)),
        qkv_proj_(site, qkv_parts(heads_, heads), spec.input_width > 0 ? spec.input_width : site.hidden_size,
                  {.bias = spec.qkv_bias}),
        o_proj_(site, {{"o_proj", site.hidden_size}}, heads.per_head(spec.head_dim), {.bias = spec.output_bias}),
        eps_(site.rms_norm_eps),
        rotary_(site.builder.rotary(spec.rotary)),
        cache_(cache_for(site, spec, heads_)) {
    if (spec.head_norms) q_norm_ = site.builder.vector({site.name("q_norm.weight"), spec.head_dim});
    if (spec.head_norms && !spec.cache_layer)
      k_norm_ = site.builder.vector({site.name("k_norm.weight"), spec.head_dim});
    if (spec.projection_norms) projection_norms_ = declare_projection_norms(site, spec, heads);
    if (spec.sinks) sinks_ = site.builder.vector({site.name("sinks"), heads.per_head()});
  }

  Pending operator()(const Step& step, const Input& input) const override {
    const ops::KvCache cache = cache_.in(step);
    const Tensor attended = step.workspace.take(ops::attention_dtype(cache), {step.tokens(), heads_.out_width()});
    const Workspace::Scope scope(step.workspace);
    const Tensor qkv = qkv_proj_(step, input).as(DType::kFloat32);
    if (projection_norms_) ops::projection_norms(step.workspace, qkv, *projection_norms_);
    ops::attention(step.workspace, attended, {qkv, step.angles(rotary_), q_norm_, k_norm_, eps_, sinks_}, heads_, cache,
                   cache_.batch(step));
    return o_proj_(step, {attended});
  }

 private:
  ops::AttentionHeads heads_;
  Linear qkv_proj_;
  Linear o_proj_;
  Tensor q_norm_;
  Tensor k_norm_;
  std::optional<ops::ProjectionNorms> projection_norms_;
  Tensor sinks_;
  float eps_;
  RotaryHandle rotary_;
  PagedCache cache_;
};

}  // namespace

std::unique_ptr<Block> make_block(const BlockSite& layer, const AttentionSpec& spec) {
  return std::make_unique<Attention>(layer.inside("self_attn"), spec,
                                     layer.builder.split(Axis::heads("attention heads", spec.kv_heads, spec.heads)));
}

}  // namespace anywarp
