// Idefics3 and SmolVLM: Llama beside a SigLIP tower, which sees a picture as square tiles. Their GGUF files are
// Llama's.
#include "models/families/list.h"
#include "models/vision/settings.h"

namespace anywarp {
namespace idefics3 {
namespace {

constexpr int kUsualTiles = 4;  // along a picture's longest edge

void read_hf(const HfConfig& config, ModelConfig& model) {
  check_choice(config["model_type"], {"llama"});
  llama_family().read_hf(config, model);
  model.tensors.skipped_prefixes = {"vision_model.", "connector."};
}

void read_tower(const Json& config, const Json& processor, VisionSpec& spec) {
  const Json vision = config["vision_config"];
  spec.layers = vision["num_hidden_layers"].size_or(12, kMaxCount);
  spec.hidden_size = vision["hidden_size"].size_or(1152, kMaxWidth);
  spec.heads = vision["num_attention_heads"].size_or(16, kMaxCount);
  spec.mlp_width = vision["intermediate_size"].size_or(3072, kMaxWidth);
  spec.exact_gelu = is_exact_gelu(vision["hidden_act"]);
  spec.eps = static_cast<float>(vision["layer_norm_eps"].number_or(1e-6, 0, 1));
  spec.patch = vision["patch_size"].size_or(32, kMaxPatchSide);
  spec.merge = config["scale_factor"].size_or(2, kMaxMerge);
  spec.table_side = vision["image_size"].size_or(224, kMaxImageSide) / spec.patch;
  spec.image_token = config["image_token_id"].count_or(128257, kMaxVocabulary);

  Resizing& resizing = spec.resizing;
  resizing.filter = Resizing::kLanczos;
  read_processor(processor, spec);
  resizing.tile =
      processor["max_image_size"]["longest_edge"].size_or(std::max(spec.table_side, 1) * spec.patch, kMaxImageSide);
  resizing.longest_edge = processor["size"]["longest_edge"].size_or(kUsualTiles * resizing.tile, kMaxImageSide);
  resizing.splits = processor["do_image_splitting"].boolean_or(true);
}

void read_mmproj(const Json& keys, VisionSpec& spec) {
  spec.merge = keys["clip.vision.projector.scale_factor"].size_or(2, kMaxMerge);
  const int tile = spec.table_side * spec.patch;
  spec.resizing = {.filter = Resizing::kLanczos,
                   .tile = tile,
                   .longest_edge = keys["clip.vision.preproc_image_size"].size_or(kUsualTiles * tile, kMaxImageSide)};
}

void folder_name(const VisionSpec& /*spec*/, Alias& alias) {
  for (const auto& [usual, own] : {std::pair{"v.patch_embd", "vision_model.embeddings.patch_embedding"},
                                   {"v.position_embd", "vision_model.embeddings.position_embedding"},
                                   {"v.blk", "vision_model.encoder.layers"},
                                   {".ln", ".layer_norm"},
                                   {"attn_q", "self_attn.q_proj"},
                                   {"attn_k", "self_attn.k_proj"},
                                   {"attn_v", "self_attn.v_proj"},
                                   {"attn_out", "self_attn.out_proj"},
                                   {"ffn_up", "mlp.fc1"},
                                   {"ffn_down", "mlp.fc2"},
                                   {"v.post_ln", "vision_model.post_layernorm"},
                                   {"mm.model.fc", "connector.modality_projection.proj"}})
    alias.rename(usual, own);
}

}  // namespace
}  // namespace idefics3

Family idefics3_family() {
  Family family = llama_family();
  family.model_types = {"idefics3", "smolvlm"};
  family.read_hf = idefics3::read_hf;
  family.read_gguf = nullptr;
  return family;
}

VisionFamily idefics3_tower() {
  return {.model_types = {"idefics3", "llama"},
          .projector = "idefics3",
          .image_token = "<image>",
          .read_hf = idefics3::read_tower,
          .read_mmproj = idefics3::read_mmproj,
          .folder_name = idefics3::folder_name};
}

}  // namespace anywarp
