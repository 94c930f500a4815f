// Qwen2, Qwen2.5 and Qwen3, dense and with experts.
//
// Qwen2 is Llama with biases on queries, keys and values. Its MoE has a gate on a shared expert.
// Qwen3 has a norm on each query and key head in place of the biases. Its MoE has no shared expert.
#include "models/families/list.h"

namespace anywarp {
namespace qwen {
namespace {

HfDefaults defaults_with(HfDefaults sizes) {
  sizes.vocab_size = 151936;
  sizes.max_positions = 32768;
  return sizes;
}

void read_qwen2_layers(const HfConfig& config, const HfDefaults& defaults, bool bias, ModelConfig& model) {
  const MlpSpec mlp = config.read_sizes(defaults, model);
  AttentionSpec attention = config.read_attention(defaults, model);
  attention.qkv_bias = bias;
  model.set_all_layers({attention, mlp});
}

void read_qwen3_layers(const HfConfig& config, const HfDefaults& defaults, ModelConfig& model) {
  const MlpSpec mlp = config.read_sizes(defaults, model);
  AttentionSpec attention = config.read_attention(defaults, model);
  attention.qkv_bias = attention.output_bias = config["attention_bias"].boolean_or(false);
  attention.head_norms = true;
  model.set_all_layers({attention, mlp});
}

// slides(layer, max_window_layers) is the rule where layer_types is absent.
void read_windows(const HfConfig& config, bool (*slides)(int, int), ModelConfig& model) {
  if (!config["use_sliding_window"].boolean_or(false)) return;
  const int limit = config["max_window_layers"].count_or(28, kMaxWidth);
  config.read_windows(
      4096, [&](int layer) { return slides(layer, limit); }, model);
}

bool from_the_limit_on(int layer, int limit) { return layer >= limit; }

// `moe` holds the family's defaults.
void read_experts(const HfConfig& config, MoeSpec moe, ModelConfig& model) {
  Routing& routing = moe.routing;
  routing.experts = config["num_experts"].or_else(config["num_local_experts"]).size_or(routing.experts, kMaxExperts);
  routing.chosen = config["num_experts_per_tok"].size_or(routing.chosen, kMaxChosenExperts);
  routing.normalize = config["norm_topk_prob"].boolean_or(false);
  check_routing(routing, config["num_experts_per_tok"], config["n_group"]);
  moe.width = config["moe_intermediate_size"].size_or(moe.width, kMaxWidth);
  const int step = config["decoder_sparse_step"].size_or(1, kMaxCount);
  std::set<int> dense;
  for (const Json& layer : config["mlp_only_layers"].items()) dense.insert(layer.count_or(0, kMaxCount));
  for (int layer = 0; layer < model.num_layers(); ++layer) {
    if ((layer + 1) % step == 0 && !dense.contains(layer)) model.layers[layer].mlp = moe;
  }
}

MoeSpec with_gated_shared_expert(MoeSpec moe, int width) {
  moe.shared_width = width;
  moe.shared_name = "shared_expert";
  moe.shared_gate = true;
  return moe;
}

void read_qwen2(const HfConfig& config, ModelConfig& model) {
  read_qwen2_layers(config, defaults_with({.intermediate_size = 22016, .num_kv_heads = 32}), /*bias=*/true, model);
  read_windows(config, from_the_limit_on, model);
}

// Qwen3-Reranker's first release does not say what it is. This is the key that vLLM's users add for it.
void read_reranker(const Json& labels, ModelConfig& model) {
  constexpr int kYes = 9693;
  constexpr int kNo = 2152;
  if (!labels) return;
  if (labels.dump() != R"(["no","yes"])" || model.vocab_size <= kYes)
    throw labels.unsupported(R"(Only ["no", "yes"] in Qwen3's own vocabulary is supported.)");
  model.pooling =
      PoolingSpec{.rows = PoolingSpec::Rows::kLast, .logit = PoolingSpec::Logit::kVocabulary, .yes = kYes, .no = kNo};
}

void read_qwen3(const HfConfig& config, ModelConfig& model) {
  read_qwen3_layers(config, defaults_with({.intermediate_size = 22016, .num_kv_heads = 32, .head_dim = 128}), model);
  read_windows(config, from_the_limit_on, model);
  read_reranker(config["classifier_from_token"], model);
}

void read_qwen2_moe(const HfConfig& config, ModelConfig& model) {
  const HfDefaults defaults = defaults_with(
      {.hidden_size = 2048, .intermediate_size = 5632, .num_layers = 24, .num_heads = 16, .num_kv_heads = 16});
  read_qwen2_layers(config, defaults, config["qkv_bias"].boolean_or(true), model);
  read_windows(
      config, [](int layer, int limit) { return layer % 2 == 0 && layer < limit; }, model);
  const int shared = config["shared_expert_intermediate_size"].size_or(5632, kMaxWidth);
  read_experts(config, with_gated_shared_expert({.routing = {.experts = 60, .chosen = 4}, .width = 1408}, shared),
               model);
}

void read_qwen3_moe(const HfConfig& config, ModelConfig& model) {
  read_qwen3_layers(
      config, defaults_with({.hidden_size = 2048, .intermediate_size = 6144, .num_layers = 24, .num_kv_heads = 4}),
      model);
  read_windows(
      config, [](int /*layer*/, int /*limit*/) { return true; }, model);
  read_experts(config, {.routing = {.experts = 128, .chosen = 8}, .width = 768}, model);
}

template <bool kHeadNorms>
void read_gguf(const GgufConfig& config, ModelConfig& model) {
  config.read_sizes(model);
  AttentionSpec attention = config.read_attention(model);
  attention.head_norms = kHeadNorms;
  model.set_all_layers({attention, config.read_mlp()});
}

void read_qwen2_moe_gguf(const GgufConfig& config, ModelConfig& model) {
  read_gguf<false>(config, model);
  const int shared = config["expert_shared_feed_forward_length"].size_or(config.read_mlp().width, kMaxWidth);
  config.set_expert_layers(with_gated_shared_expert(config.read_experts(), shared), model);
}

void read_qwen3_moe_gguf(const GgufConfig& config, ModelConfig& model) {
  read_gguf<true>(config, model);
  MoeSpec moe = config.read_experts();
  moe.routing.normalize = true;
  config.set_expert_layers(moe, model);
}

}  // namespace
}  // namespace qwen

Family qwen2_family() { return {{"qwen2"}, qwen::read_qwen2, "qwen2", qwen::read_gguf<false>}; }
Family qwen3_family() { return {{"qwen3"}, qwen::read_qwen3, "qwen3", qwen::read_gguf<true>}; }
Family qwen2_moe_family() { return {{"qwen2_moe"}, qwen::read_qwen2_moe, "qwen2moe", qwen::read_qwen2_moe_gguf}; }
Family qwen3_moe_family() { return {{"qwen3_moe"}, qwen::read_qwen3_moe, "qwen3moe", qwen::read_qwen3_moe_gguf}; }

}  // namespace anywarp
