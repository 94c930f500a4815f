// Reading a GGUF file's settings: the keys that most families have, and what follows from the tensors that are there.
#pragma once

#include "formats/gguf/parts.h"
#include "models/config/checks.h"
#include "models/config/keys.h"
#include "models/model_config.h"

namespace anywarp {

// config["key"] is the key under the architecture's name, such as "llama.block_count".
class GgufConfig : public ConfigKeys {
 public:
  explicit GgufConfig(const gguf::Parts& parts, std::string_view overrides = {});

  // By its name in the file, such as "blk.0.attn_q.bias".
  bool has_tensor(const std::string& name) const { return parts_.find(name) != nullptr; }
  bool has_type(const std::string& tensor, std::string_view type) const;

  // A key that has a value for each layer, or one for all. Each must lie in [least, most].
  std::vector<int> per_layer(const std::string& key, const ModelConfig& model, int least, int most) const;

  // A key that is a short array of numbers, with its items. Elsewhere an array is only described.
  Json list(const std::string& key) const;

  // The first side of a tensor, which must be there.
  int64_t rows_of(const std::string& tensor) const;

  // A tensor with a positive value for each rotary pair.
  std::vector<float> read_divisors(const std::string& name, const RotarySpec& rotary) const;

  // Empty unless the key is a list of strings.
  std::vector<std::string> strings(const std::string& key) const;

  // Sets the model's own sizes, and its number of layers.
  void read_sizes(ModelConfig& model, const char* eps_key = "attention.layer_norm_rms_epsilon") const;

  // Biases are as the first layer's tensors show. With `partial_rotation`, the file may rotate only a
  // part of each head. Raises model.max_positions to what the rotary scaling reaches.
  AttentionSpec read_attention(ModelConfig& model, bool partial_rotation = false) const;

  // Rotates `dim` elements. Raises model.max_positions likewise. `scales_scores`: the attention applies score_growth.
  // `truncates` is YaRN's setting of that name, which files do not state.
  // `theta_key` is for a second table, whose theta is not rope.freq_base.
  RotarySpec read_rotation(int dim, ModelConfig& model, bool scales_scores = false, bool truncates = true,
                           const std::string& theta_key = "") const;

  // 0 if there is none, or if it spans the context.
  int read_window(const ModelConfig& model) const;

  MlpSpec read_mlp() const;

  // The counts and the width of the routed experts, with softmax routing and no shared expert.
  MoeSpec read_experts() const;

  // Adds the keys of routing by groups and by sigmoids, and of shared experts. `sigmoid` holds if the file is silent.
  MoeSpec read_grouped_experts(const ModelConfig& model, bool sigmoid) const;

  // Gives `moe` to each layer that has no dense MLP.
  void set_expert_layers(const MoeSpec& moe, ModelConfig& model) const;

  // Makes the tokens with these texts end an answer. A file has room for few end tokens, and converters drop others.
  void add_end_tokens(std::vector<std::string_view> texts, ModelConfig& model) const;

  // After the family: what all read alike, and the refusal of keys that it has not read.
  void read_the_rest(ModelConfig& model) const;

 private:
  bool has_bias(std::initializer_list<const char*> modules) const;
  // `config` holds some of the file's settings in the form of config.json.
  Json overridden(const nlohmann::json& config) const;

  const gguf::Parts& parts_;
  std::string overrides_;
};

}  // namespace anywarp
