// Reading a Hugging Face config.json: the keys that most families spell alike.
#pragma once

#include <functional>

#include "models/config/checks.h"
#include "models/config/keys.h"
#include "models/config/rotary.h"
#include "models/model_config.h"

namespace anywarp {

// What a family's config class in transformers assumes for absent keys.
struct HfDefaults {
  int vocab_size = 0;
  int hidden_size = 4096;
  int intermediate_size = 0;
  int num_layers = 32;
  int num_heads = 32;
  int num_kv_heads = 0;  // 0: as many as heads
  int head_dim = 0;      // 0: hidden_size / heads
  int max_positions = 0;
  double rms_norm_eps = 1e-6;
  bool tie_word_embeddings = false;
  std::optional<int32_t> eos_token_id;
  RotaryDefaults rotary;
};

// config["key"] is a key of the text model, also where a config wraps that beside a vision tower's.
class HfConfig : public ConfigKeys {
 public:
  explicit HfConfig(const fs::path& file, std::string_view overrides = {});

  const Json& whole() const { return whole_; }

  // The settings under that key, as a config of their own.
  HfConfig inside(const std::string& key) const { return {folder_, whole_[key]}; }

  // Sets the model's own sizes, and its number of layers. Returns the dense MLP.
  MlpSpec read_sizes(const HfDefaults& defaults, ModelConfig& model) const;

  // Heads and rotation, with no biases. Raises model.max_positions to what the rotary scaling reaches.
  AttentionSpec read_attention(const HfDefaults& defaults, ModelConfig& model) const;

  // sliding_window, or `usual` if the key is absent. 0 if it is null, or if it spans the context.
  int read_window(int usual, const ModelConfig& model) const;

  // The layers that layer_types marks as sliding, or without that key those for which `slides(layer)`.
  std::vector<int> sliding_layers(const std::function<bool(int)>& slides, const ModelConfig& model) const;

  // Gives that window to those layers. All layers must have been set, with AttentionSpecs.
  void read_windows(int usual, const std::function<bool(int)>& slides, ModelConfig& model) const;

  // After the family: what all read alike, and the refusal of keys that it has not read.
  void read_the_rest(ModelConfig& model) const;

 private:
  HfConfig(fs::path folder, const Json& whole);

  fs::path folder_;
  Json whole_;
};

}  // namespace anywarp
