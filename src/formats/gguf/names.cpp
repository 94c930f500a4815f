#include "formats/gguf/names.h"

#include "core/format.h"

namespace anywarp::gguf {
namespace {

constexpr std::string_view kLayers = "model.layers.";

// Hugging Face's name of a module, within its layer if it has one, and GGUF's.
constexpr std::pair<std::string_view, std::string_view> kModules[] = {
    {"model.embed_tokens", "token_embd"},
    {"model.norm", "output_norm"},
    {"lm_head", "output"},
    {"input_layernorm", "attn_norm"},
    {"self_attn.q_proj", "attn_q"},
    {"self_attn.k_proj", "attn_k"},
    {"self_attn.v_proj", "attn_v"},
    {"self_attn.o_proj", "attn_output"},
    {"self_attn.q_norm", "attn_q_norm"},
    {"self_attn.k_norm", "attn_k_norm"},
    {"post_attention_layernorm", "ffn_norm"},
    {"mlp.gate_proj", "ffn_gate"},
    {"mlp.up_proj", "ffn_up"},
    {"mlp.down_proj", "ffn_down"},
};

}  // namespace

std::string tensor_name(std::string_view hugging_face_name) {
  std::string_view rest = hugging_face_name;
  std::string layer;
  if (rest.starts_with(kLayers)) {
    rest.remove_prefix(kLayers.size());
    const std::string_view number = rest.substr(0, rest.find('.') + 1);
    layer = format("blk.{}", number);
    rest.remove_prefix(number.size());
  }
  const size_t suffix = rest.rfind('.');
  for (const auto& [module, word] : kModules)
    if (suffix != std::string_view::npos && module == rest.substr(0, suffix))
      return format("{}{}{}", layer, word, rest.substr(suffix));
  return "";
}

bool has_paired_rows(std::string_view architecture, std::string_view gguf_name) {
  const std::string_view module = gguf_name.substr(0, gguf_name.rfind('.'));
  return architecture == "llama" && (module.ends_with(".attn_q") || module.ends_with(".attn_k"));
}

}  // namespace anywarp::gguf
