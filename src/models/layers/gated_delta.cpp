// Gated DeltaNet; ops/attention/delta_rule.h gives the arithmetic. Ranks divide the heads.
#include "models/layers/blocks.h"
#include "ops/attention/delta_rule.h"
#include "ops/gemm/linear.h"

namespace anywarp {
namespace {

DeltaHeads held_heads(DeltaHeads whole, const Split& heads) {
  whole.key_heads = heads.groups();
  whole.value_heads = heads.heads();
  return whole;
}

// Queries, keys and values, which pass through the convolution.
Extent channels_of(const DeltaHeads& sizes, const Split& heads) {
  return heads.per_group(sizes.key_dim) + heads.per_group(sizes.key_dim) + heads.per_head(sizes.value_dim);
}

class GatedDeltaNet final : public Block {
 public:
  GatedDeltaNet(const BlockSite& site, const DeltaHeads& whole, const Split& heads)
      : heads_(held_heads(whole, heads)),
        dtype_(site.builder.dtype()),
        in_proj_(site,
                 {{"in_proj_qkv", channels_of(whole, heads)},
                  {"in_proj_z", heads.per_head(whole.value_dim)},
                  {"in_proj_b", heads.per_head()},
                  {"in_proj_a", heads.per_head()}},
                 site.hidden_size),
        rule_{.taps = site.builder.taps({site.name("conv1d.weight"), channels_of(whole, heads)}, whole.taps),
              .log_rates = site.builder.vector({site.name("A_log"), heads.per_head()}),
              .step_bias = site.builder.vector({site.name("dt_bias"), heads.per_head()}),
              .norm = RmsNorm(site.builder, site.name("norm"), whole.value_dim, site.rms_norm_eps).norm()},
        out_proj_(site, {{"out_proj", site.hidden_size}}, heads.per_head(whole.value_dim)),
        states_(site.builder.cache({CacheSpec::kState, DType::kFloat32, heads_.state_floats()})) {}

  Pending operator()(const Step& step, const Input& input) const override {
    const Tensor recalled = step.workspace.take(ops::activation_dtype(step.workspace.device(), dtype_),
                                                {step.tokens(), heads_.value_width()});
    const Workspace::Scope scope(step.workspace);
    const Tensor x = in_proj_(step, input).as(DType::kFloat32);
    ops::delta_rule(step.workspace, recalled, x, rule_, heads_, dtype_, step.cache(states_), step.batch(states_));
    return out_proj_(step, {recalled});
  }

 private:
  DeltaHeads heads_;
  DType dtype_;
  Linear in_proj_;
  ops::DeltaWeights rule_;
  Linear out_proj_;
  CacheHandle states_;
};

}  // namespace

std::unique_ptr<Block> make_block(const BlockSite& layer, const GatedDeltaSpec& spec) {
  const DeltaHeads& heads = spec.heads;
  return std::make_unique<GatedDeltaNet>(
      layer.inside("linear_attn"), heads,
      layer.builder.split(Axis::heads("recurrent heads", heads.key_heads, heads.value_heads, heads.tiled)));
}

}  // namespace anywarp
