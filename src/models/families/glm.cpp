// ChatGLM2 and 3, and GLM-4: Llama with half of each head rotated. From GLM-4-0414 on, what each block adds is
// normalised too. GLM-4.5 and later have experts, routed as DeepSeek-V3's are.
#include "kernels/shared/batch.h"
#include "models/config/fused.h"
#include "models/families/list.h"

namespace anywarp {
namespace glm {
namespace {

// ---- ChatGLM's own config.json. Absent keys mean what they do in the class that ships with those models ----

void refuse_other_chatglms(const HfConfig& config) {
  for (const char* key : {"position_encoding_2d", "inner_hidden_size"}) {
    if (config[key].stated())
      throw config[key].unsupported("The first ChatGLM is not supported. Use ChatGLM2 or later.");
  }
  for (const auto& [key, usual] : {std::pair{"rmsnorm", true},
                                   {"post_layer_norm", true},
                                   {"add_bias_linear", false},
                                   {"apply_residual_connection_post_layernorm", false}}) {
    if (config[key].boolean_or(usual) != usual)
      throw config[key].unsupported(format("Only {} is supported there.", usual));
  }
  for (const char* key : {"quantization_bit", "pre_seq_len"}) {
    if (config[key].count_or(0, kMaxPositions) != 0)
      throw config[key].unsupported(
          "Models that set it are not supported. Use the plain model, with --quantize if need be.");
  }
  if (const Json vision = config["vision_config"])
    throw vision.unsupported("GLM-4V is not supported. Use a text model.");
  if (const Json grouped = config["multi_query_attention"]; !grouped.boolean_or(false))
    throw grouped.unsupported("Only true is supported there.");
}

// ChatGLM2-32k divides positions by the ratio, where later models multiply theta. Only its name tells it apart.
RotarySpec read_chatglm_rotary(const HfConfig& config, int head_dim) {
  const double ratio = config["rope_ratio"].number_or(1, 1e-3, 1e12);
  const Json origin = config["_name_or_path"];
  const bool divides = origin && origin.string().find("chatglm2") != std::string::npos;
  RotarySpec rotary = plain_rotary(divides ? 10000 : 10000 * ratio, head_dim / 2);
  if (!divides) return rotary;
  for (float& frequency : rotary.inverse_frequencies) frequency /= static_cast<float>(ratio);
  rotary.description += format(", linear scaling by {}", ratio);
  return rotary;
}

void read_chatglm(const HfConfig& config, ModelConfig& model) {
  refuse_other_chatglms(config);
  model.vocab_size = config["padded_vocab_size"].size_or(65024, kMaxVocabulary);
  model.hidden_size = config["hidden_size"].size_or(4096, kMaxWidth);
  model.max_positions = config["seq_length"].size_or(2048, kMaxPositions);
  model.rms_norm_eps = static_cast<float>(config["layernorm_epsilon"].number_or(1e-5, 0, 1));
  AttentionSpec attention{.heads = config["num_attention_heads"].size_or(32, kMaxCount),
                          .kv_heads = config["multi_query_group_num"].size_or(1, kMaxCount),
                          .head_dim = config["kv_channels"].size_or(128, kMaxHeadDim),
                          .interleaved = true,
                          .qkv_bias = config["add_qkv_bias"].boolean_or(false)};
  if (attention.head_dim % 4 != 0) throw config["kv_channels"].invalid("a multiple of 4");
  check_heads(attention, config["multi_query_group_num"], config["kv_channels"]);
  attention.rotary = read_chatglm_rotary(config, attention.head_dim);
  const MlpSpec mlp{.width = config["ffn_hidden_size"].size_or(13696, kMaxWidth)};
  model.layers.assign(config["num_layers"].size_or(28, kMaxCount), {attention, mlp});

  model.tensors.alias = [=](Alias& alias) {
    find_in_qkv(alias, "self_attention.query_key_value", attention);
    find_in_gate_up(alias, "mlp.dense_h_to_4h", mlp);
    alias.rename("self_attn.o_proj", "self_attention.dense");
    alias.rename("mlp.down_proj", "mlp.dense_4h_to_h");
    alias.rename("model.layers", "transformer.encoder.layers");
    alias.rename("model.norm", "transformer.encoder.final_layernorm");
    alias.rename("model.embed_tokens", "transformer.embedding.word_embeddings");
    alias.rename("lm_head", "transformer.output_layer");
  };
}

// ---- The layouts of transformers ----

template <bool kPostNorms>
void read_dense(const HfConfig& config, ModelConfig& model) {
  const HfDefaults defaults{.vocab_size = 151552,
                            .intermediate_size = 13696,
                            .num_layers = 40,
                            .num_kv_heads = 2,
                            .head_dim = 128,
                            .max_positions = 131072,
                            .rms_norm_eps = 1.5625e-7,
                            .rotary = {.share = 0.5}};
  const MlpSpec mlp = config.read_sizes(defaults, model);
  AttentionSpec attention = config.read_attention(defaults, model);
  attention.interleaved = true;
  attention.qkv_bias = config["attention_bias"].boolean_or(true);
  model.set_all_layers({attention, mlp, kPostNorms});
  model.tensors.alias = [=](Alias& alias) { find_in_gate_up(alias, "mlp.gate_up_proj", mlp); };
}

void read_moe(const HfConfig& config, ModelConfig& model) {
  const HfDefaults defaults{.vocab_size = 151552,
                            .intermediate_size = 10944,
                            .num_layers = 46,
                            .num_heads = 96,
                            .num_kv_heads = 8,
                            .max_positions = 131072,
                            .rms_norm_eps = 1e-5,
                            .rotary = {.share = 0.5}};
  const MlpSpec mlp = config.read_sizes(defaults, model);
  AttentionSpec attention = config.read_attention(defaults, model);
  attention.qkv_bias = config["attention_bias"].boolean_or(false);
  attention.head_norms = config["use_qk_norm"].boolean_or(false);
  model.set_all_layers({attention, mlp});

  check_choice(config["scoring_func"], {"sigmoid"});
  MoeSpec moe{
      .routing = {.experts = config["n_routed_experts"].or_else(config["num_local_experts"]).size_or(128, kMaxExperts),
                  .chosen = config["num_experts_per_tok"].size_or(8, kMaxChosenExperts),
                  .groups = config["n_group"].size_or(1, kMaxExperts),
                  .chosen_groups = config["topk_group"].size_or(1, kMaxExperts),
                  .sigmoid = true,
                  .normalize = config["norm_topk_prob"].boolean_or(true),
                  .scale = static_cast<float>(config["routed_scaling_factor"].number_or(1, 1e-6, 1e6))},
      .width = config["moe_intermediate_size"].size_or(1408, kMaxWidth),
      .choice_bias = true};
  check_routing(moe.routing, config["num_experts_per_tok"], config["n_group"]);
  const Json shared = config["n_shared_experts"];
  moe.shared_width = moe.width * shared.count_or(shared.stated() ? 0 : 1, kMaxChosenExperts);
  for (int layer = config["first_k_dense_replace"].count_or(1, kMaxCount); layer < model.num_layers(); ++layer)
    model.layers[layer].mlp = moe;
  model.tensors.draft_layers =
      config["num_mtp_layers"].or_else(config["num_nextn_predict_layers"]).count_or(1, kMaxCount);
  if (model.tensors.draft_layers > 0) model.mtp_layer = model.layers.back();
}

// ---- GGUF ----

AttentionSpec read_gguf_attention(const GgufConfig& config, ModelConfig& model) {
  config.read_sizes(model);
  config.add_end_tokens({"<|user|>", "<|observation|>"}, model);  // a turn ends where the next begins
  return config.read_attention(model, /*partial_rotation=*/true);
}

template <bool kPostNorms>
void read_dense_gguf(const GgufConfig& config, ModelConfig& model) {
  AttentionSpec attention = read_gguf_attention(config, model);
  attention.interleaved = true;
  const MlpSpec mlp = config.read_mlp();
  model.set_all_layers({attention, mlp, kPostNorms});
  model.tensors.alias = [=, fused = config.has_tensor("blk.0.attn_qkv.weight")](Alias& alias) {
    if (fused) find_in_qkv(alias, "self_attn.qkv_proj", attention);
    find_in_gate_up(alias, "mlp.up_proj", mlp);
  };
}

// In these files the norm before the MLP has the name of GLM-4's norm after attention.
void moe_gguf_alias(Alias& alias) { alias.rename("post_attention_layernorm", "post_self_attn_layernorm"); }

void read_moe_gguf(const GgufConfig& config, ModelConfig& model) {
  AttentionSpec attention = read_gguf_attention(config, model);
  attention.head_norms = config.has_tensor("blk.0.attn_q_norm.weight");
  model.set_all_layers({attention, config.read_mlp()});
  config.set_expert_layers(config.read_grouped_experts(model, /*sigmoid=*/true), model);
  if (model.tensors.draft_layers > 0) model.mtp_layer = model.layers.back();
  model.tensors.alias = moe_gguf_alias;
}

GgufExtras dense_gguf_extras(const ModelConfig& model) {
  return {.place = [mlp = *model.first<MlpSpec>()](Alias& alias) { find_in_gate_up(alias, "mlp.up_proj", mlp); }};
}

GgufExtras moe_gguf_extras(const ModelConfig& /*model*/) { return {.place = moe_gguf_alias}; }

}  // namespace
}  // namespace glm

Family chatglm_family() {
  return {.model_types = {"chatglm"},
          .read_hf = glm::read_chatglm,
          .gguf_architecture = "chatglm",
          .read_gguf = glm::read_dense_gguf<false>,
          .writes_gguf = {.extras = glm::dense_gguf_extras}};
}

// Its GGUF files are read as ChatGLM's.
Family glm_family() {
  return {.model_types = {"glm"},
          .read_hf = glm::read_dense<false>,
          .gguf_architecture = "chatglm",
          .writes_gguf = {.extras = glm::dense_gguf_extras}};
}

Family glm4_family() {
  return {.model_types = {"glm4"},
          .read_hf = glm::read_dense<true>,
          .gguf_architecture = "glm4",
          .read_gguf = glm::read_dense_gguf<true>,
          .writes_gguf = {.extras = glm::dense_gguf_extras}};
}

Family glm4_moe_family() {
  return {.model_types = {"glm4_moe"},
          .read_hf = glm::read_moe,
          .gguf_architecture = "glm4moe",
          .read_gguf = glm::read_moe_gguf,
          .writes_gguf = {.grouped_experts = true, .extras = glm::moe_gguf_extras}};
}

}  // namespace anywarp
