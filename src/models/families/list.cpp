#include "models/families/list.h"

namespace anywarp {

const std::vector<Family>& families() {
  static const std::vector<Family> kFamilies = {
      bert_family(),         chatglm_family(),       deepseek_v2_family(), deepseek_v3_family(), deepseek_v32_family(),
      deepseek_v4_family(),  gemma3_family(),        gemma4_family(),      glm_family(),         glm4_family(),
      glm4_moe_family(),     glm4_moe_lite_family(), glm_moe_dsa_family(), gpt_oss_family(),     kimi_k25_family(),
      idefics3_family(),     llama_family(),         minimax_m2_family(),  ministral3_family(),  mistral_family(),
      mixtral_family(),      phi3_family(),          qwen2_family(),       qwen2_moe_family(),   qwen3_family(),
      qwen3_moe_family(),    qwen3_next_family(),    qwen3_5_family(),     qwen3_5_moe_family(), qwen3_vl_family(),
      qwen3_vl_moe_family(), qwen4_exp_family(),     xlm_roberta_family(),
  };
  return kFamilies;
}

const std::vector<VisionFamily>& vision_families() {
  static const std::vector<VisionFamily> kFamilies = {idefics3_tower(), qwen3_vl_tower()};
  return kFamilies;
}

std::string_view sample_model_type() { return qwen3_family().model_types[0]; }

}  // namespace anywarp
