// Llama 1 to 3, and SmolLM2.
#include "models/families/list.h"

namespace anywarp {
namespace llama {
namespace {

void read_hf(const HfConfig& config, ModelConfig& model) {
  const HfDefaults defaults{.vocab_size = 32000, .intermediate_size = 11008, .max_positions = 2048, .eos_token_id = 2};
  MlpSpec mlp = config.read_sizes(defaults, model);
  mlp.bias = config["mlp_bias"].boolean_or(false);
  AttentionSpec attention = config.read_attention(defaults, model);
  attention.qkv_bias = attention.output_bias = config["attention_bias"].boolean_or(false);
  model.set_all_layers({attention, mlp});
}

void read_gguf(const GgufConfig& config, ModelConfig& model) {
  config.read_sizes(model);
  AttentionSpec attention = config.read_attention(model);
  model.set_all_layers({attention, config.read_mlp()});
  model.tensors.paired_head_dim = attention.head_dim;
}

}  // namespace
}  // namespace llama

Family llama_family() {
  return {.model_types = {"llama"},
          .read_hf = llama::read_hf,
          .gguf_architecture = "llama",
          .read_gguf = llama::read_gguf,
          .writes_gguf = {.paired_rows = true, .rotary_divisors = true}};
}

}  // namespace anywarp
