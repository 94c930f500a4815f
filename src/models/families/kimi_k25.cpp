// Kimi-K2.5's text model, which is Kimi-K2 beside a vision tower. Its GGUF files are read as DeepSeek-V3's.
#include "models/families/list.h"

namespace anywarp {
namespace kimi_k25 {
namespace {

void read_hf(const HfConfig& config, ModelConfig& model) {
  if (config.whole()["text_config"]) check_choice(config["model_type"], {"kimi_k2", "deepseek_v3"});
  deepseek_v3_family().read_hf(config, model);
  model.tensors.skipped_prefixes = {"vision_tower.", "mm_projector."};
}

}  // namespace
}  // namespace kimi_k25

Family kimi_k25_family() {
  return {.model_types = {"kimi_k25"},
          .read_hf = kimi_k25::read_hf,
          .gguf_architecture = "deepseek2",
          .writes_gguf = {.grouped_experts = true}};
}

}  // namespace anywarp
