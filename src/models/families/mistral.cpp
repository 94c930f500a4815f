// Mistral: Llama without biases, whose attention may see only a window of the latest positions.
#include "models/families/list.h"

namespace anywarp {
namespace mistral {
namespace {

void read_hf(const HfConfig& config, ModelConfig& model) {
  const HfDefaults defaults{
      .vocab_size = 32000, .intermediate_size = 14336, .num_kv_heads = 8, .max_positions = 131072, .eos_token_id = 2};
  const MlpSpec mlp = config.read_sizes(defaults, model);
  model.set_all_layers({config.read_attention(defaults, model), mlp});
  config.read_windows(
      4096, [](int /*layer*/) { return true; }, model);
}

// llama.cpp's converter drops the window. Only the first Mistral 7B and its tunes have one, and only they have this
// context at this theta.
int window_of(const GgufConfig& config) {
  const bool is_first_7b = config["block_count"].equals(32) && config["embedding_length"].equals(4096) &&
                           config["feed_forward_length"].equals(14336) && config["context_length"].equals(32768) &&
                           config["rope.freq_base"].number_or(10000, 0, 1e30) == 10000 &&
                           !config["rope.scaling.factor"];
  const int window = config["attention.sliding_window"].count_or(is_first_7b ? 4096 : 0, kMaxPositions);
  return window < config["context_length"].size(kMaxPositions) ? window : 0;
}

// Its files have Llama's architecture. Without a window they are Llama models.
bool owns_gguf(const GgufConfig& config) {
  return window_of(config) > 0 && config["expert_count"].count_or(0, kMaxWidth) == 0;
}

void read_gguf(const GgufConfig& config, ModelConfig& model) {
  config.read_sizes(model);
  AttentionSpec attention = config.read_attention(model);
  attention.window = window_of(config);
  model.set_all_layers({attention, config.read_mlp()});
  model.tensors.paired_head_dim = attention.head_dim;
}

}  // namespace
}  // namespace mistral

Family mistral_family() {
  return {.model_types = {"mistral"},
          .read_hf = mistral::read_hf,
          .gguf_architecture = "llama",
          .read_gguf = mistral::read_gguf,
          .owns_gguf = mistral::owns_gguf,
          .writes_gguf = {.paired_rows = true, .rotary_divisors = true, .window = true}};
}

}  // namespace anywarp
