// Every family. A new one adds its file, and its function here and in list.cpp.
#pragma once

#include "models/family.h"
#include "models/vision/vision.h"

namespace anywarp {

Family bert_family();
Family chatglm_family();
Family deepseek_v2_family();
Family deepseek_v3_family();
Family deepseek_v32_family();
Family deepseek_v4_family();
Family gemma3_family();
Family gemma4_family();
Family glm_family();
Family glm4_family();
Family glm4_moe_family();
Family glm4_moe_lite_family();
Family glm_moe_dsa_family();
Family gpt_oss_family();
Family kimi_k25_family();
Family idefics3_family();
Family llama_family();
Family minimax_m2_family();
Family ministral3_family();
Family mistral_family();
Family mixtral_family();
Family phi3_family();
Family qwen2_family();
Family qwen2_moe_family();
Family qwen3_family();
Family qwen3_moe_family();
Family qwen3_next_family();
Family qwen3_5_family();
Family qwen3_5_moe_family();
Family qwen3_vl_family();
Family qwen3_vl_moe_family();
Family qwen4_exp_family();

VisionFamily idefics3_tower();
VisionFamily qwen3_vl_tower();
Family xlm_roberta_family();

}  // namespace anywarp
