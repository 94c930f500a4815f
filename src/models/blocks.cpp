#include "models/blocks.h"

#include "ops/rows/copy.h"

namespace anywarp {
namespace {

std::vector<Weights::Part> tensors_of(std::vector<Weights::Part> modules, std::string_view suffix) {
  for (Weights::Part& module : modules) module.name += suffix;
  return modules;
}

int width_of(const ModelConfig& config, GatedMlp::Options options) {
  return options.width > 0 ? options.width : config.intermediate_size;
}

// The inputs of this rank's stored columns.
Tensor gather_inputs(const Projection& product) {
  const auto& [order, first] = product.columns;
  const Tensor& x = product.x;
  Tensor own = product.workspace.take(x.dtype(), x.shape());
  const Workspace::Scope scope(product.workspace);
  const Tensor all = product.workspace.take(DType::kFloat32, {x.size(0), order.count()});
  const Tensor ordered = product.workspace.take(DType::kFloat32, all.shape());
  ops::clear(all);
  ops::copy(all.slice(1, first, x.size(1)), x);
  product.ranks->sum(all);
  ops::take_columns(ordered, all, order);
  ops::copy(own, ordered.slice(1, first, x.size(1)));
  return own;
}

void multiply(const Tensor& out, const Projection& product) {
  const Workspace::Scope scope(product.workspace);
  ops::linear(product.workspace, out, product.columns.order ? gather_inputs(product) : product.x, product.weight,
              product.fusion);
  if (product.ranks != nullptr) product.ranks->sum(out);
}

}  // namespace

Tensor Projection::as(DType dtype) const {
  Tensor out = workspace.take(dtype, {x.size(0), weight.outputs()});
  multiply(out, *this);
  return out;
}

Projection Projection::term() const { return {workspace, weight, columns.order ? gather_inputs(*this) : x, fusion}; }

// In a sum over ranks, only the first brings the residual.
void operator+=(const Tensor& residual, Projection projection) {
  projection.fusion.accumulate = projection.ranks == nullptr || projection.ranks->leads();
  multiply(residual, projection);
}

RmsNorm::RmsNorm(Weights& weights, const std::string& name, int64_t width, float eps)
    : norm_{weights.vector({{name + ".weight", width}}), eps} {}

Linear::Linear(Weights& weights, const std::vector<Weights::Part>& modules, int64_t cols, bool bias, bool gated)
    : weight_(weights.stack(tensors_of(modules, ".weight"), cols, gated)),
      bias_(bias ? weights.vector(tensors_of(modules, ".bias")) : Tensor()) {
  if (const std::optional<ColumnShare> share = weights.column_share(modules[0].name + ".weight"))
    divided_ = {share->order.empty() ? Tensor() : weights.indices(share->order), share->first};
}

Projection Linear::operator()(const Step& step, const Input& input) const {
  return {step.workspace,
          weight_,
          input.x,
          {.norm = input.norm, .bias = bias_},
          divided_ ? step.ranks : nullptr,
          divided_.value_or(ScatteredColumns{})};
}

GatedMlp::GatedMlp(Weights& weights, const std::string& name, const ModelConfig& config, Options options)
    : gate_up_proj_(weights,
                    {{name + ".gate_proj", width_of(config, options)}, {name + ".up_proj", width_of(config, options)}},
                    config.hidden_size, options.bias, /*gated=*/true),
      down_proj_(weights, {{name + ".down_proj", config.hidden_size}}, width_of(config, options), options.bias) {}

Projection GatedMlp::operator()(const Step& step, const Input& input) const {
  const DType dtype = ops::activation_dtype(step.workspace.device(), down_proj_.dtype());
  return down_proj_(step, {gate_up_proj_(step, input).as(dtype)});
}

SelfAttention::SelfAttention(Weights& weights, const std::string& name, const ModelConfig& config, Options options)
    : heads_{config.num_heads,    config.num_kv_heads, config.head_dim, config.rotary.dim(),
             options.interleaved, options.gated,       options.window},
      qkv_proj_(weights,
                {{name + ".q_proj", heads_.query_width()},
                 {name + ".k_proj", int64_t{config.num_kv_heads} * config.head_dim},
                 {name + ".v_proj", int64_t{config.num_kv_heads} * config.head_dim}},
                config.hidden_size, options.qkv_bias),
      o_proj_(weights, {{name + ".o_proj", config.hidden_size}}, heads_.out_width(), options.output_bias),
      eps_(config.rms_norm_eps) {
  if (options.head_norms) {
    q_norm_ = weights.vector({{name + ".q_norm.weight", config.head_dim}});
    k_norm_ = weights.vector({{name + ".k_norm.weight", config.head_dim}});
  }
}

Projection SelfAttention::operator()(const Step& step, const Input& input, const Tensor& cache) const {
  const Tensor attended = step.workspace.take(ops::attention_dtype(cache), {step.batch.tokens, heads_.out_width()});
  const Workspace::Scope scope(step.workspace);
  const Tensor qkv = qkv_proj_(step, input).as(DType::kFloat32);
  ops::attention(step.workspace, attended, {qkv, step.angles, q_norm_, k_norm_, eps_}, heads_, cache, step.batch);
  return o_proj_(step, {attended});
}

}  // namespace anywarp
