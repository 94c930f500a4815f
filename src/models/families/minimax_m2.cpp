// MiniMax-M2: experts in every layer, routed by sigmoids with a bias. One norm spans all query heads and one all key
// heads, and half of each head is rotated.
#include "models/families/list.h"

namespace anywarp {
namespace minimax_m2 {
namespace {

MoeSpec routed_by_sigmoids(MoeSpec moe, bool choice_bias) {
  moe.routing.sigmoid = moe.routing.normalize = true;
  moe.choice_bias = choice_bias;
  return moe;
}

// The publisher's code has these keys, and transformers does not.
void refuse_other_layers(const HfConfig& config) {
  check_choice(config["qk_norm_type"], {"per_layer"});
  check_choice(config["scoring_func"], {"sigmoid"});
  if (const Json shared = config["shared_intermediate_size"]; shared.count_or(0, kMaxWidth) != 0)
    throw shared.unsupported("A shared expert is not supported in this family.");
  for (const Json& type : config["attn_type_list"].items()) {
    if (!type.equals(1)) throw type.unsupported("Only full attention, which is 1, is supported in this family.");
  }
}

void read_hf(const HfConfig& config, ModelConfig& model) {
  refuse_other_layers(config);
  HfDefaults defaults{.vocab_size = 200064,
                      .hidden_size = 3072,
                      .intermediate_size = 1536,
                      .num_layers = 62,
                      .num_heads = 48,
                      .num_kv_heads = 8,
                      .head_dim = 128,
                      .max_positions = 196608,
                      .eos_token_id = 200020,
                      .rotary = {.theta = 5e6, .share = 1}};
  // The published configs have rotary_dim in place of partial_rotary_factor. The half guards against rounding down.
  const int head_dim = config["head_dim"].size_or(defaults.head_dim, kMaxWidth);
  if (const Json rotated = config["rotary_dim"]) defaults.rotary.share = (rotated.size(head_dim) + 0.5) / head_dim;
  const MoeSpec moe{
      .routing = {.experts = config["num_experts"].or_else(config["num_local_experts"]).size_or(256, kMaxExperts),
                  .chosen = config["num_experts_per_tok"].size_or(8, kMaxChosenExperts)},
      .width = config.read_sizes(defaults, model).width};
  check_routing(moe.routing, config["num_experts_per_tok"], config["n_group"]);
  AttentionSpec attention = config.read_attention(defaults, model);
  attention.projection_norms = config["use_qk_norm"].boolean_or(true);
  model.set_all_layers({attention, routed_by_sigmoids(moe, config["use_routing_bias"].boolean_or(true))});
  model.tensors.draft_layers = config["num_mtp_modules"].count_or(0, kMaxCount);
  model.tensors.alias = [](Alias& alias) { alias.rename("gate.e_score_correction_bias", "e_score_correction_bias"); };
}

void read_gguf(const GgufConfig& config, ModelConfig& model) {
  config.read_sizes(model);
  AttentionSpec attention = config.read_attention(model, /*partial_rotation=*/true);
  attention.projection_norms = config.has_tensor("blk.0.attn_q_norm.weight");
  model.set_all_layers(
      {attention, routed_by_sigmoids(config.read_experts(), config.has_tensor("blk.0.exp_probs_b.bias"))});
}

}  // namespace
}  // namespace minimax_m2

Family minimax_m2_family() {
  return {.model_types = {"minimax_m2"},
          .read_hf = minimax_m2::read_hf,
          .gguf_architecture = "minimax-m2",
          .read_gguf = minimax_m2::read_gguf,
          .writes_gguf = {.grouped_experts = true}};
}

}  // namespace anywarp
