// Qwen3-VL: Qwen3, dense or with experts, beside a vision tower. Qwen3.5 and later have the same tower, without
// deepstack layers.
#include <algorithm>
#include <cmath>

#include "models/families/list.h"
#include "models/vision/settings.h"

namespace anywarp {
namespace qwen3_vl {
namespace {

constexpr std::array<int, 3> kUsualSections = {24, 20, 20};
constexpr std::array<int, 3> kLaterSections = {11, 11, 10};

// As published.
constexpr Resizing kUsualResizing{.least_pixels = 1 << 16, .most_pixels = 1 << 24};

std::array<int, 3> sections_in(const Json& text, std::array<int, 3> sections) {
  const Json listed = text["rope_scaling"]["mrope_section"].or_else(text["rope_parameters"]["mrope_section"]);
  const std::vector<Json> items = listed.items();
  if (listed && items.size() != sections.size()) throw listed.invalid("a list of three counts");
  for (size_t axis = 0; axis < items.size(); ++axis) sections[axis] = items[axis].count_or(0, kMaxWidth);
  return sections;
}

// ---- The text model ----

void read_layers(const HfConfig& config, HfDefaults defaults, ModelConfig& model) {
  defaults.vocab_size = 151936;
  defaults.max_positions = 128000;
  defaults.rotary.theta = 500000;
  const MlpSpec mlp = config.read_sizes(defaults, model);
  AttentionSpec attention = config.read_attention(defaults, model);
  attention.qkv_bias = attention.output_bias = config["attention_bias"].boolean_or(false);
  attention.head_norms = true;
  model.set_all_layers({attention, mlp});
  model.tensors.skipped_prefixes = {"visual."};
}

void read_hf(const HfConfig& config, ModelConfig& model) {
  read_layers(config, {.intermediate_size = 22016, .num_kv_heads = 32, .head_dim = 128}, model);
}

void read_moe_hf(const HfConfig& config, ModelConfig& model) {
  read_layers(config,
              {.hidden_size = 2048, .intermediate_size = 5632, .num_layers = 24, .num_heads = 16, .num_kv_heads = 16},
              model);
  if (const Json normalize = config["norm_topk_prob"]; !normalize.boolean_or(true))
    throw normalize.unsupported("transformers and vLLM disagree on what that means for this family.");
  const MoeSpec moe{
      .routing = {.experts = config["num_experts"].or_else(config["num_local_experts"]).size_or(60, kMaxExperts),
                  .chosen = config["num_experts_per_tok"].size_or(4, kMaxChosenExperts),
                  .normalize = true},
      .width = config["moe_intermediate_size"].size_or(1408, kMaxWidth)};
  check_routing(moe.routing, config["num_experts_per_tok"], config["n_group"]);
  const int step = config["decoder_sparse_step"].size_or(1, kMaxCount);
  const std::vector<Json> dense = config["mlp_only_layers"].items();
  for (int layer = step - 1; layer < model.num_layers(); layer += step) {
    if (std::ranges::none_of(dense, [&](const Json& one) { return one.equals(layer); })) model.layers[layer].mlp = moe;
  }
}

template <Family (*kRelative)()>
void read_gguf(const GgufConfig& config, ModelConfig& model) {
  config.ignore("rope.dimension_sections");  // the tower reads them
  kRelative().read_gguf(config, model);
}

// The file has no tower, but may be run with an mmproj file from elsewhere.
GgufExtras gguf_extras(const ModelConfig& model) {
  const int pairs = model.first<AttentionSpec>()->rotary.dim() / 2;
  const int each = pairs * kUsualSections[1] / 64;
  return {
      .keys = {{"rope.dimension_sections", std::vector{pairs - 2 * each, each, each, 0}}, {"n_deepstack_layers", 3}}};
}

// ---- The tower ----

void set_what_all_have(VisionSpec& spec) {
  spec.theta = 10000;
  spec.fused_qkv = spec.mlp_projector = true;
  spec.resizing = kUsualResizing;
}

void read_tower(const Json& config, const Json& processor, VisionSpec& spec) {
  const Json vision = config["vision_config"];
  set_what_all_have(spec);
  spec.layers = vision["depth"].size_or(27, kMaxCount);
  spec.hidden_size = vision["hidden_size"].size_or(1152, kMaxWidth);
  spec.heads = vision["num_heads"].size_or(16, kMaxCount);
  spec.mlp_width = vision["intermediate_size"].size_or(4304, kMaxWidth);
  spec.exact_gelu = is_exact_gelu(vision["hidden_act"]);
  spec.patch = vision["patch_size"].size_or(16, kMaxPatchSide);
  spec.merge = vision["spatial_merge_size"].size_or(2, kMaxMerge);
  spec.frames = vision["temporal_patch_size"].size_or(2, kMaxMerge);
  spec.table_side = static_cast<int>(std::sqrt(vision["num_position_embeddings"].size_or(2304, 1 << 16)));
  spec.theta = vision["rope_parameters"]["rope_theta"].number_or(spec.theta, 1.001, 1e30);

  const bool is_later = !config["model_type"].string().starts_with("qwen3_vl");
  const Json deepstack = vision["deepstack_visual_indexes"];
  if (!is_later && !deepstack) spec.deepstack = {8, 16, 24};
  for (const Json& layer : is_later ? std::vector<Json>() : deepstack.items())
    spec.deepstack.push_back(layer.count_or(0, spec.layers - 1));
  spec.sections = sections_in(config["text_config"], is_later ? kLaterSections : kUsualSections);
  spec.image_token = config["image_token_id"].count_or(is_later ? 248056 : 151655, kMaxVocabulary);

  read_processor(processor, spec);
  Resizing& resizing = spec.resizing;
  const Json size = processor["size"];
  resizing.least_pixels =
      processor["min_pixels"].or_else(size["shortest_edge"]).integer_or(resizing.least_pixels, 1, INT32_MAX);
  resizing.most_pixels =
      processor["max_pixels"].or_else(size["longest_edge"]).integer_or(resizing.most_pixels, 1, INT32_MAX);
}

void read_mmproj(const Json& keys, VisionSpec& spec) {
  set_what_all_have(spec);
  spec.merge = keys["clip.vision.spatial_merge_size"].size_or(2, kMaxMerge);
  spec.frames = 2;
  spec.sections = kUsualSections;
}

void folder_name(const VisionSpec& spec, Alias& alias) {
  for (size_t index = 0; index < spec.deepstack.size(); ++index)
    alias.rename(format("v.deepstack.{}.", spec.deepstack[index]), format("visual.deepstack_merger_list.{}.", index));
  for (const auto& [usual, own] : {std::pair{".fc", ".linear_fc"},
                                   {"v.patch_embd", "visual.patch_embed.proj"},
                                   {"v.position_embd", "visual.pos_embed"},
                                   {"v.blk", "visual.blocks"},
                                   {".ln", ".norm"},
                                   {"attn_qkv", "attn.qkv"},
                                   {"attn_out", "attn.proj"},
                                   {"ffn_up", "mlp.linear_fc1"},
                                   {"ffn_down", "mlp.linear_fc2"},
                                   {"v.post_ln", "visual.merger.norm"},
                                   {"mm.0", "visual.merger.linear_fc1"},
                                   {"mm.2", "visual.merger.linear_fc2"}})
    alias.rename(usual, own);
}

}  // namespace
}  // namespace qwen3_vl

Family qwen3_vl_family() {
  return {.model_types = {"qwen3_vl", "qwen3_vl_text"},
          .read_hf = qwen3_vl::read_hf,
          .gguf_architecture = "qwen3vl",
          .read_gguf = qwen3_vl::read_gguf<qwen3_family>,
          .writes_gguf = {.extras = qwen3_vl::gguf_extras}};
}

Family qwen3_vl_moe_family() {
  return {.model_types = {"qwen3_vl_moe", "qwen3_vl_moe_text"},
          .read_hf = qwen3_vl::read_moe_hf,
          .gguf_architecture = "qwen3vlmoe",
          .read_gguf = qwen3_vl::read_gguf<qwen3_moe_family>,
          .writes_gguf = {.extras = qwen3_vl::gguf_extras}};
}

VisionFamily qwen3_vl_tower() {
  return {.model_types = {"qwen3_vl", "qwen3_vl_moe", "qwen3_5", "qwen3_5_moe", "qwen4_exp"},
          .projector = "qwen3vl_merger",
          .image_token = "<|image_pad|>",
          .read_hf = qwen3_vl::read_tower,
          .read_mmproj = qwen3_vl::read_mmproj,
          .folder_name = qwen3_vl::folder_name};
}

}  // namespace anywarp
