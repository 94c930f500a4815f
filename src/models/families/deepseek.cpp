// DeepSeek-V2 and V3, which is also R1 and Kimi-K2: latent attention, and experts after the first few layers.
#include <cmath>

#include "models/families.h"
#include "ops/attention/latent_attention.h"

namespace anywarp {
namespace {

constexpr float kLatentEps = 1e-6F;  // whatever the config has for the other norms

// Straight from the input, or through a narrow latent of their own.
class LatentQueries {
 public:
  LatentQueries(Weights& weights, const std::string& name, const ModelConfig& config)
      : q_proj_(weights,
                {{name + (config.latent.query_rank > 0 ? ".q_b_proj" : ".q_proj"),
                  int64_t{config.num_heads} * (config.latent.plain_dim + config.head_dim)}},
                config.latent.query_rank > 0 ? config.latent.query_rank : config.hidden_size, /*bias=*/false) {
    if (const int rank = config.latent.query_rank; rank > 0)
      compression_ = {Linear(weights, {{name + ".q_a_proj", rank}}, config.hidden_size, config.attention_bias),
                      RmsNorm(weights, name + ".q_a_layernorm", rank, kLatentEps)};
  }

  Projection operator()(const Step& step, const Input& input) const {
    if (!compression_) return q_proj_(step, input);
    const auto& [q_a_proj, q_a_layernorm] = *compression_;
    return q_proj_(step, q_a_layernorm(q_a_proj(step, input).as(DType::kFloat32)));
  }

 private:
  Linear q_proj_;
  std::optional<std::pair<Linear, RmsNorm>> compression_;
};

class LatentAttention {
 public:
  struct Options {};
  static constexpr const char* kName = "self_attn";

  LatentAttention(Weights& weights, const std::string& name, const ModelConfig& config, Options /*options*/)
      : heads_{.heads = config.num_heads,
               .rank = config.latent.rank,
               .plain_dim = config.latent.plain_dim,
               .rotary_dim = config.head_dim,
               .value_dim = config.latent.value_dim,
               .interleaved = config.latent.interleaved,
               .scale = static_cast<float>(config.rotary.score_growth /
                                           std::sqrt(config.latent.plain_dim + config.head_dim))},
        page_elements_(heads_.page_elements(weights.device())),
        queries_(weights, name, config),
        kv_a_proj_(weights, {{name + ".kv_a_proj_with_mqa", heads_.rank + heads_.rotary_dim}}, config.hidden_size,
                   config.attention_bias),
        kv_a_layernorm_(weights, name + ".kv_a_layernorm", heads_.rank, kLatentEps),
        kv_b_proj_(weights.split_heads(name + ".kv_b_proj.weight", heads_.heads, heads_.plain_dim, heads_.value_dim,
                                       heads_.rank)),
        o_proj_(weights, {{name + ".o_proj", config.hidden_size}}, out_width(), config.attention_bias) {}

  Keeps keeps() const { return {page_elements_}; }

  Projection operator()(const Step& step, const Input& input, const Tensor& cache) const {
    const Tensor attended = step.workspace.take(DType::kFloat32, {step.batch.tokens, out_width()});
    const Workspace::Scope scope(step.workspace);
    const ops::LatentInputs inputs{.queries = queries_(step, input).as(DType::kFloat32),
                                   .compressed = kv_a_proj_(step, input).as(DType::kFloat32),
                                   .angles = step.angles,
                                   .norm = kv_a_layernorm_.norm(),
                                   .keys = kv_b_proj_.first,
                                   .values = kv_b_proj_.second};
    ops::latent_attention(step.workspace, attended, inputs, heads_, cache, step.batch);
    return o_proj_(step, {attended});
  }

 private:
  int64_t out_width() const { return int64_t{heads_.heads} * heads_.value_dim; }

  ops::LatentHeads heads_;
  int64_t page_elements_;
  LatentQueries queries_;
  Linear kv_a_proj_;
  RmsNorm kv_a_layernorm_;
  std::pair<ops::Matrix, ops::Matrix> kv_b_proj_;
  Linear o_proj_;
};

}  // namespace

std::unique_ptr<Layer> deepseek_layer(Weights& weights, int index, const ModelConfig& config) {
  return dense_or_mixture<LatentAttention>(weights, index, config, {}, {.shared = "shared_experts"});
}

}  // namespace anywarp
