// Qwen3.5: most layers have Gated DeltaNet in place of attention, and the others a gate on each head's result.
// The MoE has Qwen2-MoE's experts.
#include "models/families.h"
#include "ops/attention/delta_rule.h"

namespace anywarp {
namespace {

class GatedDeltaNet {
 public:
  struct Options {};
  static constexpr const char* kName = "linear_attn";

  GatedDeltaNet(Weights& weights, const std::string& name, const ModelConfig& config, Options /*options*/)
      : heads_(config.delta.heads),
        in_proj_(weights,
                 {{name + ".in_proj_qkv", heads_.channels()},
                  {name + ".in_proj_z", heads_.value_width()},
                  {name + ".in_proj_b", heads_.value_heads},
                  {name + ".in_proj_a", heads_.value_heads}},
                 config.hidden_size, /*bias=*/false),
        rule_{.taps = weights.taps({name + ".conv1d.weight", heads_.channels()}, heads_.taps),
              .log_rates = weights.vector({{name + ".A_log", heads_.value_heads}}),
              .step_bias = weights.vector({{name + ".dt_bias", heads_.value_heads}}),
              .norm = RmsNorm(weights, name + ".norm", heads_.value_dim, config.rms_norm_eps).norm()},
        out_proj_(weights, {{name + ".out_proj", config.hidden_size}}, heads_.value_width(), /*bias=*/false) {}

  Keeps keeps() const { return {.state_floats = heads_.state_floats()}; }

  Projection operator()(const Step& step, const Input& input, const Tensor& states) const {
    const DType dtype = ops::activation_dtype(step.workspace.device(), out_proj_.dtype());
    const Tensor recalled = step.workspace.take(dtype, {step.batch.tokens, heads_.value_width()});
    const Workspace::Scope scope(step.workspace);
    const Tensor x = in_proj_(step, input).as(DType::kFloat32);
    ops::delta_rule(step.workspace, recalled, x, rule_, heads_, out_proj_.dtype(), states, step.batch);
    return out_proj_(step, {recalled});
  }

 private:
  DeltaHeads heads_;
  Linear in_proj_;
  ops::DeltaWeights rule_;
  Linear out_proj_;
};

}  // namespace

std::unique_ptr<Layer> qwen3_5_layer(Weights& weights, int index, const ModelConfig& config) {
  const Mixture::Options mixture{.shared = "shared_expert", .shared_gate = true};
  if (config.delta.in_layer[index]) return dense_or_mixture<GatedDeltaNet>(weights, index, config, {}, mixture);
  return dense_or_mixture(
      weights, index, config,
      {.qkv_bias = config.attention_bias, .output_bias = config.attention_bias, .head_norms = true, .gated = true},
      mixture);
}

}  // namespace anywarp
