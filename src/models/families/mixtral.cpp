// Mixtral: Mistral with experts in every layer, whose chosen weights are scaled to a sum of 1.
//
// Its published files call the experts' matrices block_sparse_moe.experts.E.w1, w3 and w2, and transformers 5 can save
// them under the usual names. plain_tensor_name() reads both, so there is no alias.
#include "models/families/list.h"

namespace anywarp {
namespace mixtral {
namespace {

void read_hf(const HfConfig& config, ModelConfig& model) {
  const HfDefaults defaults{.vocab_size = 32000,
                            .intermediate_size = 14336,
                            .num_kv_heads = 8,
                            .max_positions = 131072,
                            .rms_norm_eps = 1e-5,
                            .eos_token_id = 2,
                            .rotary = {.theta = 1e6}};
  const MoeSpec moe{
      .routing = {.experts = config["num_experts"].or_else(config["num_local_experts"]).size_or(8, kMaxExperts),
                  .chosen = config["num_experts_per_tok"].size_or(2, kMaxChosenExperts),
                  .normalize = true},
      .width = config.read_sizes(defaults, model).width};
  check_routing(moe.routing, config["num_experts_per_tok"], config["n_group"]);
  AttentionSpec attention = config.read_attention(defaults, model);
  attention.window = config.read_window(0, model);
  model.set_all_layers({attention, moe});
}

// Its files have Llama's architecture.
bool owns_gguf(const GgufConfig& config) { return config["expert_count"].count_or(0, kMaxWidth) > 0; }

void read_gguf(const GgufConfig& config, ModelConfig& model) {
  if (config.has_tensor("blk.0.ffn_gate.0.weight"))
    throw config["expert_count"].unsupported(
        "The file has a tensor for each expert, such as blk.0.ffn_gate.0.weight, and that early layout is not "
        "supported. Download a newer GGUF file, convert the model again with a current llama.cpp, or use its "
        "safetensors version.");
  config.read_sizes(model);
  AttentionSpec attention = config.read_attention(model);
  attention.window = config.read_window(model);
  MoeSpec moe = config.read_experts();
  moe.routing.normalize = true;
  model.set_all_layers({attention, moe});
  model.tensors.paired_head_dim = attention.head_dim;
}

}  // namespace
}  // namespace mixtral

Family mixtral_family() {
  return {.model_types = {"mixtral"},
          .read_hf = mixtral::read_hf,
          .gguf_architecture = "llama",
          .read_gguf = mixtral::read_gguf,
          .owns_gguf = mixtral::owns_gguf,
          .writes_gguf = {.paired_rows = true, .rotary_divisors = true, .window = true}};
}

}  // namespace anywarp
