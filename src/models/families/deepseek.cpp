// DeepSeek-V2 and V3: latent attention, and experts after the first few layers. V3 is also R1 and Kimi-K2, and in GGUF
// files GLM-4.7-Flash. V2 routes by softmax, and V3 by sigmoids with a bias.
#include <tuple>

#include "kernels/shared/batch.h"
#include "models/families/list.h"

namespace anywarp {
namespace deepseek {
namespace {

// Null means none, and an absent key the family's default.
int optional_count(const Json& count, int usual, int most) { return count.count_or(count.stated() ? 0 : usual, most); }

Routing read_routing(const HfConfig& config, bool is_v3) {
  const Json method = config["topk_method"];
  is_v3 ? check_choice(method, {"noaux_tc"}) : check_choice(method, {"greedy", "group_limited_greedy"});
  check_choice(config["scoring_func"], {is_v3 ? "sigmoid" : "softmax"});
  const Json normalize = config["norm_topk_prob"];
  if (!is_v3 && normalize.boolean_or(false))
    throw normalize.unsupported("DeepSeek's own code and transformers disagree on what that means for this family.");

  const Json experts = config["n_routed_experts"].or_else(config[is_v3 ? "num_local_experts" : "num_experts"]);
  const Json chosen = config["num_experts_per_tok"];
  Routing routing{.experts = experts.size_or(is_v3 ? 256 : 64, kMaxExperts),
                  .chosen = is_v3 ? chosen.size_or(8, kMaxChosenExperts) : chosen.size(kMaxChosenExperts),
                  .sigmoid = is_v3,
                  .normalize = normalize.stated() ? normalize.boolean_or(false) : is_v3,
                  .scale = static_cast<float>(config["routed_scaling_factor"].number_or(is_v3 ? 2.5 : 1, 1e-6, 1e6))};
  if (is_v3 || (method && method.string() != "greedy")) {
    routing.groups = config["n_group"].size_or(is_v3 ? 8 : 1, kMaxExperts);
    routing.chosen_groups = config["topk_group"].size_or(is_v3 ? 4 : 1, kMaxExperts);
  }
  check_routing(routing, chosen, config["n_group"]);
  return routing;
}

void read_experts(const HfConfig& config, bool is_v3, ModelConfig& model) {
  if (const Json frequency = config["moe_layer_freq"]; frequency.count_or(1, kMaxCount) != 1)
    throw frequency.unsupported("Only 1 is supported there.");
  if (const Json bias = config["mlp_bias"]; bias.boolean_or(false))
    throw bias.unsupported("Biases are not supported beside experts.");
  MoeSpec moe{.routing = read_routing(config, is_v3),
              .width = config["moe_intermediate_size"].size_or(is_v3 ? 2048 : 1407, kMaxWidth),
              .choice_bias = is_v3};
  moe.shared_width = moe.width * optional_count(config["n_shared_experts"], is_v3 ? 1 : 2, kMaxChosenExperts);
  for (int layer = config["first_k_dense_replace"].count_or(is_v3 ? 3 : 0, kMaxCount); layer < model.num_layers();
       ++layer)
    model.layers[layer].mlp = moe;
  model.tensors.draft_layers =
      config["num_nextn_predict_layers"].or_else(config["num_mtp_layers"]).count_or(is_v3 ? 1 : 0, kMaxCount);
  if (model.tensors.draft_layers > 0) model.mtp_layer = model.layers.back();
}

void read_layers(const HfConfig& config, const HfDefaults& defaults, bool is_v3, ModelConfig& model) {
  const MlpSpec mlp = config.read_sizes(defaults, model);
  LatentAttentionSpec attention{.heads = config["num_attention_heads"].size_or(defaults.num_heads, kMaxCount),
                                .rank = config["kv_lora_rank"].size_or(512, kMaxWidth),
                                .query_rank = optional_count(config["q_lora_rank"], 1536, kMaxWidth),
                                .plain_dim = config["qk_nope_head_dim"].size_or(128, kMaxCount),
                                .value_dim = config["v_head_dim"].size_or(128, kMaxCount),
                                .interleaved = !is_v3 || config["rope_interleave"].boolean_or(true),
                                .bias = config["attention_bias"].boolean_or(false)};
  const int rotary_dim = config["qk_rope_head_dim"].size_or(64, kMaxHeadDim);
  check_latent(attention.rank, rotary_dim, config["kv_lora_rank"], config["qk_rope_head_dim"]);
  attention.rotary = read_rotary(config.settings(), rotary_dim, model.max_positions);
  model.max_positions = attention.rotary.max_positions;
  model.set_all_layers({attention, mlp});
  read_experts(config, is_v3, model);
}

void read_v2(const HfConfig& config, ModelConfig& model) {
  read_layers(config, {.vocab_size = 102400, .intermediate_size = 11008, .max_positions = 2048, .eos_token_id = 2},
              /*is_v3=*/false, model);
}

void read_v3(const HfConfig& config, ModelConfig& model) {
  const HfDefaults defaults{.vocab_size = 129280,
                            .hidden_size = 7168,
                            .intermediate_size = 18432,
                            .num_layers = 61,
                            .num_heads = 128,
                            .max_positions = 4096,
                            .eos_token_id = 1};
  read_layers(config, defaults, /*is_v3=*/true, model);
}

// Many of its files name no gating function. llama.cpp knows them by these sizes, and takes softmax for all others.
bool is_glm_4_7_flash(const ModelConfig& model) {
  return (model.num_layers() == 47 || model.num_layers() == 48) && model.vocab_size == 154880;
}

// Files converted before GGUF had keys for groups lack them. DeepSeek's large models are known by their sizes.
void restore_groups(const GgufConfig& config, const ModelConfig& model, Routing& routing) {
  if (config["expert_group_count"]) return;
  const std::tuple sizes(model.num_layers(), model.hidden_size, routing.experts, routing.chosen);
  const bool is_v2 = sizes == std::tuple(60, 5120, 160, 6);
  if (!is_v2 && sizes != std::tuple(61, 7168, 256, 8)) return;
  routing.groups = 8;
  routing.chosen_groups = is_v2 ? 3 : 4;
}

bool routes_by_sigmoid(const GgufConfig& config) {
  ModelConfig model;
  config.read_sizes(model);
  return config.read_grouped_experts(model, is_glm_4_7_flash(model)).routing.sigmoid;
}

void read_gguf(const GgufConfig& config, ModelConfig& model) {
  config.read_sizes(model);
  // Newer files give the heads' sizes under names of their own, and the latents' under the usual ones.
  const auto head_size = [&](const std::string& key) { return config[key + "_mla"].or_else(config[key]); };
  const int rotary_dim = config["rope.dimension_count"].size(kMaxHeadDim);
  LatentAttentionSpec attention{
      .heads = config["attention.head_count"].size(kMaxCount),
      .rank = config["attention.kv_lora_rank"].size(kMaxWidth),
      .query_rank = config["attention.q_lora_rank"].count_or(0, kMaxWidth),
      .plain_dim = static_cast<int>(head_size("attention.key_length").integer(rotary_dim + 1, kMaxCount)) - rotary_dim,
      .value_dim = head_size("attention.value_length").size(kMaxCount),
      .bias = config.has_tensor("blk.0.attn_output.bias")};
  check_latent(attention.rank, rotary_dim, config["attention.kv_lora_rank"], config["rope.dimension_count"]);
  attention.rotary = config.read_rotation(rotary_dim, model, /*scales_scores=*/true);
  model.set_all_layers({attention, config.read_mlp()});
  MoeSpec moe = config.read_grouped_experts(model, is_glm_4_7_flash(model));
  restore_groups(config, model, moe.routing);
  config.set_expert_layers(moe, model);
  if (model.tensors.draft_layers > 0) model.mtp_layer = model.layers.back();
  if (is_glm_4_7_flash(model)) config.add_end_tokens({"<|user|>", "<|observation|>"}, model);
}

}  // namespace
}  // namespace deepseek

Family deepseek_v2_family() {
  return {.model_types = {"deepseek_v2"},
          .read_hf = deepseek::read_v2,
          .gguf_architecture = "deepseek2",
          .read_gguf = deepseek::read_gguf,
          .writes_gguf = {.grouped_experts = true}};
}

Family deepseek_v3_family() {
  return {.model_types = {"deepseek_v3", "kimi_k2"},
          .read_hf = deepseek::read_v3,
          .gguf_architecture = "deepseek2",
          .read_gguf = deepseek::read_gguf,
          .owns_gguf = deepseek::routes_by_sigmoid,
          .writes_gguf = {.grouped_experts = true}};
}

}  // namespace anywarp
