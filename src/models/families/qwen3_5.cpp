// Qwen3.5: most layers have Gated DeltaNet in place of attention, and the others a gate on each head's result.
// The MoE has a gate on a shared expert.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "models/config/recurrent.h"
#include "models/families/list.h"

namespace anywarp {
namespace qwen3_5 {
namespace {

// The text model's norms are stored less one, but for the gated one. The draft head, which is asked for as
// `head_layer`, is apart.
void folder_alias(const std::string& head_layer, Alias& alias) {
  if (alias.name.starts_with("visual.")) return;
  if (alias.name.ends_with("norm.weight") && !alias.name.ends_with("linear_attn.norm.weight"))
    alias.restore = [](float stored) { return 1 + stored; };
  for (const auto& [usual, own] : {std::pair{"enorm.", "mtp.pre_fc_norm_embedding."},
                                   {"hnorm.", "mtp.pre_fc_norm_hidden."},
                                   {"eh_proj.", "mtp.fc."},
                                   {"shared_head.norm.", "mtp.norm."},
                                   {"", "mtp.layers.0."}})
    alias.rename(head_layer + usual, own);
}

void gguf_alias(Alias& alias) {
  alias.rename("post_attention_layernorm", "post_self_attn_layernorm");  // the norm before the MLP
  if (alias.name.ends_with("A_log")) alias.restore = [](float stored) { return std::log(-stored); };
  if (alias.shape.size() == 3) alias.shape.erase(alias.shape.begin() + 1);  // the convolution
}

MoeSpec completed(MoeSpec moe, int shared_width) {
  moe.routing.normalize = true;
  moe.shared_width = shared_width;
  moe.shared_name = "shared_expert";
  moe.shared_gate = true;
  return moe;
}

void read_delta_layers(const HfConfig& config, ModelConfig& model) {
  const DeltaHeads heads = read_delta_heads(config);
  check_choice(config["output_gate_type"], {"silu", "swish"});

  const Json listed = config["layer_types"];
  const std::vector<Json> types = listed.items();
  for (const Json& type : types) check_choice(type, {"linear_attention", "full_attention"});
  if (listed && types.size() != model.layers.size())
    throw listed.invalid(format("a list of {} types", model.num_layers()));
  const int interval = config["full_attention_interval"].size_or(4, kMaxCount);
  for (int layer = 0; layer < model.num_layers(); ++layer) {
    if (listed ? types[layer].string() == "linear_attention" : (layer + 1) % interval != 0)
      model.layers[layer].attention = GatedDeltaSpec{heads};
  }
}

void read_layers(const HfConfig& config, HfDefaults defaults, ModelConfig& model) {
  defaults.vocab_size = 248320;
  defaults.num_heads = 16;
  defaults.head_dim = 256;
  defaults.max_positions = 32768;
  defaults.rotary.share = 0.25;
  const MlpSpec mlp = config.read_sizes(defaults, model);
  AttentionSpec attention = config.read_attention(defaults, model);
  attention.qkv_bias = attention.output_bias = config["attention_bias"].boolean_or(false);
  attention.head_norms = attention.gated = true;
  if (const Json gated = config["attn_output_gate"]; !gated.boolean_or(true))
    throw gated.unsupported("Only gated attention is supported in this family.");
  model.set_all_layers({attention, mlp});
  read_delta_layers(config, model);
  if (config["mtp_num_hidden_layers"].count_or(0, kMaxCount) > 0) model.mtp_layer = {attention, mlp};
  model.tensors.alias = std::bind_front(folder_alias, format("model.layers.{}.", model.num_layers()));
  model.tensors.skipped_prefixes = {"visual.", "mtp."};  // the vision tower and the draft head may be left out
}

void read_hf(const HfConfig& config, ModelConfig& model) {
  read_layers(config, {.intermediate_size = 12288, .num_kv_heads = 4}, model);
}

void read_moe_hf(const HfConfig& config, ModelConfig& model) {
  read_layers(config, {.hidden_size = 2048, .intermediate_size = 512, .num_layers = 40, .num_kv_heads = 2}, model);
  if (const Json normalize = config["norm_topk_prob"]; !normalize.boolean_or(true))
    throw normalize.unsupported("transformers and vLLM disagree on what that means for this family.");
  const MoeSpec moe = completed({.routing = {.experts = config["num_experts"].size_or(256, kMaxExperts),
                                             .chosen = config["num_experts_per_tok"].size_or(8, kMaxChosenExperts)},
                                 .width = config["moe_intermediate_size"].size_or(512, kMaxWidth)},
                                config["shared_expert_intermediate_size"].size_or(512, kMaxWidth));
  check_routing(moe.routing, config["num_experts_per_tok"], config["n_group"]);
  for (LayerSpec& layer : model.layers) layer.mlp = moe;
  if (model.mtp_layer) model.mtp_layer->mlp = moe;
}

void read_gguf_layers(const GgufConfig& config, const decltype(LayerSpec::mlp)& mlp, ModelConfig& model) {
  config.read_sizes(model);
  AttentionSpec attention = config.read_attention(model, /*partial_rotation=*/true);
  attention.head_norms = attention.gated = true;
  config.ignore("rope.dimension_sections");  // the vision tower reads them
  model.set_all_layers({attention, mlp});

  const Json value_heads = config["ssm.time_step_rank"];
  const Json value_width = config["ssm.inner_size"];
  DeltaHeads heads{.key_heads = config["ssm.group_count"].size(kMaxDeltaHeads),
                   .value_heads = value_heads.size(kMaxDeltaHeads),
                   .key_dim = config["ssm.state_size"].size(kMaxWidth),
                   .taps = config["ssm.conv_kernel"].size(kMaxTaps),
                   .tiled = true};
  heads.value_dim = value_width.size(kMaxWidth) / heads.value_heads;
  check_delta(heads, value_heads, config["ssm.state_size"], value_width);
  for (int layer = 0; layer < model.num_layers(); ++layer) {
    if (!config.has_tensor(format("blk.{}.attn_output.weight", layer)))
      model.layers[layer].attention = GatedDeltaSpec{heads};
  }
  if (model.tensors.draft_layers > 0) model.mtp_layer = {attention, mlp};
  model.tensors.alias = gguf_alias;
}

void read_gguf(const GgufConfig& config, ModelConfig& model) { read_gguf_layers(config, config.read_mlp(), model); }

void read_moe_gguf(const GgufConfig& config, ModelConfig& model) {
  const MoeSpec moe = config.read_experts();
  read_gguf_layers(config, completed(moe, config["expert_shared_feed_forward_length"].size_or(moe.width, kMaxWidth)),
                   model);
}

// `lead` elements in order, and then `each` for every value head, in GGUF's order of those.
std::vector<int64_t> tiled_order(const DeltaHeads& heads, int64_t lead, int64_t each) {
  std::vector<int64_t> order(lead + heads.value_heads * each);
  std::iota(order.begin(), order.begin() + lead, 0);
  for (int head = 0; head < heads.value_heads; ++head) {
    const int grouped = head % heads.key_heads * (heads.value_heads / heads.key_heads) + head / heads.key_heads;
    std::iota(order.begin() + lead + head * each, order.begin() + lead + (head + 1) * each, lead + grouped * each);
  }
  return order;
}

void tile_value_heads(const DeltaHeads& heads, gguf::Target& target) {
  const auto is = [&](std::string_view part) {
    return target.name.find(format("linear_attn.{}", part)) != std::string::npos;
  };
  if (is("in_proj_qkv") || is("conv1d")) target.rows = tiled_order(heads, 2 * heads.key_width(), heads.value_dim);
  if (is("in_proj_z")) target.rows = tiled_order(heads, 0, heads.value_dim);
  if (is("in_proj_a") || is("in_proj_b") || is("A_log") || is("dt_bias")) target.rows = tiled_order(heads, 0, 1);
  if (is("out_proj")) target.columns = tiled_order(heads, 0, heads.value_dim);
}

GgufExtras gguf_extras(const ModelConfig& model) {
  const GatedDeltaSpec* const delta = model.first<GatedDeltaSpec>();
  const DeltaHeads heads = delta != nullptr ? delta->heads : DeltaHeads{};
  std::vector<bool> recurrent;
  recurrent.reserve(model.layers.size());
  for (const LayerSpec& layer : model.layers)
    recurrent.push_back(std::holds_alternative<GatedDeltaSpec>(layer.attention));
  const auto interval = static_cast<int>(std::find(recurrent.begin(), recurrent.end(), false) - recurrent.begin()) + 1;
  const int pairs = model.first<AttentionSpec>()->rotary.dim() / 2;  // time, height and width take them in turn
  return {.keys = {{"ssm.conv_kernel", heads.taps},
                   {"ssm.state_size", heads.key_dim},
                   {"ssm.group_count", heads.key_heads},
                   {"ssm.time_step_rank", heads.value_heads},
                   {"ssm.inner_size", heads.value_heads * heads.value_dim},
                   {"full_attention_interval", interval},
                   {"attention.recurrent_layers", recurrent},
                   {"rope.dimension_sections", std::vector{(pairs + 2) / 3, (pairs + 1) / 3, pairs / 3, 0}}},
          .place = [heads](gguf::Target& target) {
            gguf_alias(target);
            if (target.restore != nullptr) target.store = [](float logarithm) { return -std::exp(logarithm); };
            if (!heads.tiled) tile_value_heads(heads, target);
          }};
}

}  // namespace
}  // namespace qwen3_5

Family qwen3_5_family() {
  return {.model_types = {"qwen3_5", "qwen3_5_text"},
          .read_hf = qwen3_5::read_hf,
          .gguf_architecture = "qwen35",
          .read_gguf = qwen3_5::read_gguf,
          .writes_gguf = {.extras = qwen3_5::gguf_extras}};
}

Family qwen3_5_moe_family() {
  return {.model_types = {"qwen3_5_moe", "qwen3_5_moe_text"},
          .read_hf = qwen3_5::read_moe_hf,
          .gguf_architecture = "qwen35moe",
          .read_gguf = qwen3_5::read_moe_gguf,
          .writes_gguf = {.extras = qwen3_5::gguf_extras}};
}

}  // namespace anywarp
