// Ministral 3 and Devstral 2: Mistral with YaRN, whose queries grow with the logarithm of the position. The type
// mistral3 wraps one of those, or a Mistral, beside a vision tower.
#include "models/families/list.h"

namespace anywarp {
namespace ministral3 {
namespace {

void read_text_model(const HfConfig& config, ModelConfig& model) {
  const HfDefaults defaults{
      .vocab_size = 131072,
      .intermediate_size = 14336,
      .num_layers = 34,
      .num_kv_heads = 8,
      .head_dim = 128,
      .max_positions = 262144,
      .rms_norm_eps = 1e-5,
      .eos_token_id = 2,
      .rotary = {.parameters = R"({"type": "yarn", "rope_theta": 1e6, "factor": 16, "mscale": 1, "mscale_all_dim": 1,
                                   "original_max_position_embeddings": 16384, "llama_4_scaling_beta": 0.1})",
                 .own_keys = {"llama_4_scaling_beta", "max_position_embeddings"}}};
  const MlpSpec mlp = config.read_sizes(defaults, model);
  AttentionSpec attention = config.read_attention(defaults, model);
  attention.window = config.read_window(0, model);
  // An override of the scaling leaves the model's own block in place.
  const Json rotation = config["rope_parameters"].or_else(find_rotary_parameters(config.settings(), defaults.rotary));
  attention.query_growth = static_cast<float>(rotation["llama_4_scaling_beta"].number_or(0, 0, 1e6));
  if (attention.query_growth > 0)
    attention.query_span = rotation["original_max_position_embeddings"].size(kMaxPositions);
  model.set_all_layers({attention, mlp});
}

void read_hf(const HfConfig& config, ModelConfig& model) {
  const Json type = config["model_type"];  // of the text model
  check_choice(type, {"ministral3", "mistral"});
  if (type && type.string() == "ministral3") {
    read_text_model(config, model);
  } else {
    model.model_type = mistral_family().model_types[0];
    mistral_family().read_hf(config, model);
  }
  model.tensors.skipped_prefixes = {"vision_tower.", "multi_modal_projector."};
}

void read_gguf(const GgufConfig& config, ModelConfig& model) {
  config.read_sizes(model);
  AttentionSpec attention = config.read_attention(model);
  attention.window = config.read_window(model);
  // Here the key is mscale_all_dim itself, and mscale is 1.
  const double all_dim = config["rope.scaling.yarn_log_multiplier"].number_or(0, 0, 1e6);
  attention.rotary.magnitude /= static_cast<float>(yarn_growth(attention.rotary.factor, all_dim));
  attention.query_growth = static_cast<float>(config["attention.temperature_scale"].number_or(0, 0, 1e6));
  if (attention.query_growth > 0)
    attention.query_span = config["rope.scaling.original_context_length"].size(kMaxPositions);
  model.set_all_layers({attention, config.read_mlp()});
  model.tensors.paired_head_dim = attention.head_dim;
}

GgufExtras gguf_extras(const ModelConfig& model) {
  const AttentionSpec& attention = *model.first<AttentionSpec>();
  if (attention.query_span == 0) return {};
  return {.keys = {{"attention.temperature_scale", double{attention.query_growth}},
                   {"rope.scaling.original_context_length", attention.query_span}}};
}

}  // namespace
}  // namespace ministral3

Family ministral3_family() {
  return {.model_types = {"ministral3", "mistral3"},
          .read_hf = ministral3::read_hf,
          .gguf_architecture = "mistral3",
          .read_gguf = ministral3::read_gguf,
          .writes_gguf = {.paired_rows = true, .window = true, .extras = ministral3::gguf_extras}};
}

}  // namespace anywarp
