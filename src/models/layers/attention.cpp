// Grouped-query attention with rotary positions. Ranks divide the heads.
#include "models/layers/blocks.h"
#include "models/layers/paged_cache.h"

namespace anywarp {
namespace {

class Attention final : public Block {
 public:
  Attention(const BlockSite& site, const AttentionSpec& spec, const Split& heads)
      : heads_{heads.heads(),    heads.groups(), spec.head_dim, spec.rotary.dim(),
               spec.interleaved, spec.gated,     spec.window,   spec.scale},
        qkv_proj_(site,
                  {{"q_proj", heads.per_head(int64_t{spec.head_dim} * (spec.gated ? 2 : 1))},
                   {"k_proj", heads.per_group(spec.head_dim)},
                   {"v_proj", heads.per_group(spec.head_dim)}},
                  spec.input_width > 0 ? spec.input_width : site.hidden_size, {.bias = spec.qkv_bias}),
        o_proj_(site, {{"o_proj", site.hidden_size}}, heads.per_head(spec.head_dim), {.bias = spec.output_bias}),
        eps_(site.rms_norm_eps),
        rotary_(site.builder.rotary(spec.rotary)),
        cache_(site, heads_.page_bytes(site.builder.dtype(), site.builder.cache_format()), spec.window) {
    if (!spec.head_norms) return;
    q_norm_ = site.builder.vector({site.name("q_norm.weight"), spec.head_dim});
    k_norm_ = site.builder.vector({site.name("k_norm.weight"), spec.head_dim});
  }

  Pending operator()(const Step& step, const Input& input) const override {
    const ops::KvCache cache = cache_.in(step);
    const Tensor attended = step.workspace.take(ops::attention_dtype(cache), {step.tokens(), heads_.out_width()});
    const Workspace::Scope scope(step.workspace);
    const Tensor qkv = qkv_proj_(step, input).as(DType::kFloat32);
    ops::attention(step.workspace, attended, {qkv, step.angles(rotary_), q_norm_, k_norm_, eps_}, heads_, cache,
                   cache_.batch(step));
    return o_proj_(step, {attended});
  }

 private:
  ops::AttentionHeads heads_;
  Linear qkv_proj_;
  Linear o_proj_;
  Tensor q_norm_;
  Tensor k_norm_;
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
