// GLM-4.7-Flash: DeepSeek-V3's layers at other sizes. Its GGUF files are read as DeepSeek-V3's.
#include "models/families/list.h"

namespace anywarp {
namespace glm4_moe_lite {
namespace {

void read_hf(const HfConfig& config, ModelConfig& model) {
  config.assume(R"({"vocab_size": 154880, "hidden_size": 2048, "intermediate_size": 10240, "num_hidden_layers": 47,
                    "num_attention_heads": 20, "max_position_embeddings": 202752, "rms_norm_eps": 1e-5,
                    "q_lora_rank": 768, "qk_nope_head_dim": 192, "v_head_dim": 256, "moe_intermediate_size": 1536,
                    "n_routed_experts": 64, "num_experts_per_tok": 4, "n_group": 1, "topk_group": 1,
                    "routed_scaling_factor": 1.8, "first_k_dense_replace": 1})");
  deepseek_v3_family().read_hf(config, model);

  // transformers 5 saves this list in place of first_k_dense_replace.
  const Json listed = config["mlp_layer_types"];
  if (!listed) return;
  const std::vector<Json> types = listed.items();
  const MoeSpec* const found = model.first<MoeSpec>();
  if (types.size() != model.layers.size() || found == nullptr)
    throw listed.invalid(format("a list of {} types, in a model with experts", model.num_layers()));
  const MoeSpec moe = *found;
  for (int layer = 0; layer < model.num_layers(); ++layer) {
    check_choice(types[layer], {"dense", "sparse"});
    model.layers[layer].mlp = MlpSpec{.width = config["intermediate_size"].size(kMaxWidth)};
    if (types[layer].string() == "sparse") model.layers[layer].mlp = moe;
  }
}

}  // namespace
}  // namespace glm4_moe_lite

Family glm4_moe_lite_family() {
  return {.model_types = {"glm4_moe_lite"},
          .read_hf = glm4_moe_lite::read_hf,
          .gguf_architecture = "deepseek2",
          .writes_gguf = {.grouped_experts = true}};
}

}  // namespace anywarp
