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
    {"self_attn.qkv_proj", "attn_qkv"},
    {"post_self_attn_layernorm", "post_attention_norm"},
    {"post_mlp_layernorm", "post_ffw_norm"},
    {"linear_attn.in_proj_qkv", "attn_qkv"},
    {"linear_attn.in_proj_z", "attn_gate"},
    {"linear_attn.in_proj_b", "ssm_beta"},
    {"linear_attn.in_proj_a", "ssm_alpha"},
    {"linear_attn.conv1d", "ssm_conv1d"},
    {"linear_attn.norm", "ssm_norm"},
    {"linear_attn.out_proj", "ssm_out"},
    {"mlp.gate_proj", "ffn_gate"},
    {"mlp.up_proj", "ffn_up"},
    {"mlp.down_proj", "ffn_down"},
    {"self_attn.q_a_proj", "attn_q_a"},
    {"self_attn.q_a_layernorm", "attn_q_a_norm"},
    {"self_attn.q_b_proj", "attn_q_b"},
    {"self_attn.kv_a_proj_with_mqa", "attn_kv_a_mqa"},
    {"self_attn.kv_a_layernorm", "attn_kv_a_norm"},
    {"self_attn.kv_b_proj", "attn_kv_b"},
    {"mlp.gate", "ffn_gate_inp"},
    {"mlp.experts.gate_proj", "ffn_gate_exps"},
    {"mlp.experts.up_proj", "ffn_up_exps"},
    {"mlp.experts.down_proj", "ffn_down_exps"},
    {"mlp.shared_expert_gate", "ffn_gate_inp_shexp"},
    {"mlp.shared_expert.gate_proj", "ffn_gate_shexp"},
    {"mlp.shared_expert.up_proj", "ffn_up_shexp"},
    {"mlp.shared_expert.down_proj", "ffn_down_shexp"},
    {"mlp.shared_experts.gate_proj", "ffn_gate_shexp"},
    {"mlp.shared_experts.up_proj", "ffn_up_shexp"},
    {"mlp.shared_experts.down_proj", "ffn_down_shexp"},
    {"model.embed_positions", "position_embd"},
    {"model.embed_types", "token_types"},
    {"model.embed_norm", "token_embd_norm"},
    {"attention_sum_norm", "attn_output_norm"},
    {"mlp_sum_norm", "layer_output_norm"},
    {"pooler", "cls"},
    {"score", "cls.output"},
    {"enorm", "nextn.enorm"},
    {"hnorm", "nextn.hnorm"},
    {"eh_proj", "nextn.eh_proj"},
    {"shared_head.norm", "nextn.shared_head_norm"},
    {"linear_attn.in_proj_qkvz", "ssm_in"},
    {"linear_attn.in_proj_ba", "ssm_ba"},
    {"mlp.post_dense_norm", "post_ffw_norm_1"},
    {"mlp.pre_experts_norm", "pre_ffw_norm_2"},
    {"mlp.post_experts_norm", "post_ffw_norm_2"},
    {"embed_tokens_per_layer", "per_layer_token_embd"},
    {"per_layer_model_projection", "per_layer_model_proj"},
    {"per_layer_projection_norm", "per_layer_proj_norm"},
    {"per_layer_input_gate", "inp_gate"},
    {"per_layer_projection", "proj"},
    {"post_per_layer_input_norm", "post_norm"},
    {"self_attn.indexer.wq_b", "indexer.attn_q_b"},
    {"self_attn.indexer.wk", "indexer.attn_k"},
    {"self_attn.indexer.k_norm", "indexer.k_norm"},
    {"self_attn.indexer.weights_proj", "indexer.proj"},
    {"self_attn.indexer.q_proj", "indexer.q_proj"},
    {"self_attn.indexer.k_proj", "indexer.k_proj"},
    {"self_attn.indexer.q_layernorm", "indexer.q_norm"},
    {"self_attn.indexer.k_layernorm", "indexer.k_norm"},
    {"self_attn.kv_proj", "attn_kv"},
    {"self_attn.kv_norm", "attn_kv_a_norm"},
    {"self_attn.o_a_proj", "attn_output_a"},
    {"self_attn.o_b_proj", "attn_output_b"},
    {"self_attn.compressor.kv_proj", "attn_compressor_kv"},
    {"self_attn.compressor.gate_proj", "attn_compressor_gate"},
    {"self_attn.compressor.kv_norm", "attn_compressor_norm"},
    {"self_attn.indexer.compressor.kv_proj", "indexer_compressor_kv"},
    {"self_attn.indexer.compressor.gate_proj", "indexer_compressor_gate"},
    {"self_attn.indexer.compressor.kv_norm", "indexer_compressor_norm"},
    {"attn_hc.fn", "hc_attn_fn"},
    {"ffn_hc.fn", "hc_ffn_fn"},
    {"hc_head.fn", "output_hc_fn"},
    {"attn_hyper_connection.hc_norm", "hc_attn_norm"},
    {"attn_hyper_connection.input_mix_weight_down", "hc_attn_down"},
    {"attn_hyper_connection.input_mix_weight_up", "hc_attn_up"},
    {"attn_hyper_connection.block_inject_weight", "hc_attn_inject"},
    {"attn_hyper_connection.down_inject", "hc_attn_down_inject"},
    {"mlp_hyper_connection.hc_norm", "hc_ffn_norm"},
    {"mlp_hyper_connection.input_mix_weight_down", "hc_ffn_down"},
    {"mlp_hyper_connection.input_mix_weight_up", "hc_ffn_up"},
    {"mlp_hyper_connection.block_inject_weight", "hc_ffn_inject"},
    {"mlp_hyper_connection.down_inject", "hc_ffn_down_inject"},
    {"hyper_connection_mixer.hc_norm", "output_hc_norm"},
    {"hyper_connection_mixer.input_mix_weight_down", "output_hc_down"},
    {"hyper_connection_mixer.input_mix_weight_up", "output_hc_up"},
    {"shared_head.mixer.hc_norm", "nextn.hc_head_norm"},
    {"shared_head.mixer.input_mix_weight_down", "nextn.hc_head_down"},
    {"shared_head.mixer.input_mix_weight_up", "nextn.hc_head_up"},
    {"linear_attn.in_proj_qkv_z", "attn_qkv_gate"},
    {"linear_attn.in_proj_b_a", "ssm_beta_alpha"},
    {"ple.key_proj", "ple_key"},
    {"ple.value_proj", "ple_value"},
    {"ple.norm_key", "ple_norm_key"},
    {"ple.norm_query", "ple_norm_query"},
    {"ple.norm_conv", "ple_norm_conv"},
    {"ple.conv1d", "ple_conv1d"},
};

// The same for tensors whose last word changes too.
constexpr std::pair<std::string_view, std::string_view> kTensors[] = {
    {"mlp.gate.e_score_correction_bias", kChoiceBias},
    {"linear_attn.A_log", "ssm_a"},
    {"linear_attn.dt_bias", kStepBias},
    {"self_attn.sinks", "attn_sinks.weight"},
    {"mlp.router_norm.weight", "ffn_gate_inp.scale"},
    {"mlp.expert_scales", "ffn_down_exps.scale"},
    {"layer_scalar", "layer_output_scale.weight"},
    {"mlp.gate.tid2eid", "ffn_gate_tid2eid.weight"},
    {"self_attn.compressor.position_bias", "attn_compressor_ape.weight"},
    {"self_attn.indexer.compressor.position_bias", "indexer_compressor_ape.weight"},
    {"attn_hc.base", "hc_attn_base.weight"},
    {"attn_hc.scale", "hc_attn_scale.weight"},
    {"ffn_hc.base", "hc_ffn_base.weight"},
    {"ffn_hc.scale", "hc_ffn_scale.weight"},
    {"hc_head.base", "output_hc_base.weight"},
    {"hc_head.scale", "output_hc_scale.weight"},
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
  for (const auto& [tensor, word] : kTensors)
    if (tensor == rest) return format("{}{}", layer, word);
  const size_t suffix = rest.rfind('.');
  for (const auto& [module, word] : kModules)
    if (suffix != std::string_view::npos && module == rest.substr(0, suffix))
      return format("{}{}{}", layer, word, rest.substr(suffix));
  return "";
}

bool is_rotated(std::string_view gguf_name) {
  const std::string_view module = gguf_name.substr(0, gguf_name.rfind('.'));
  return module.ends_with(".attn_q") || module.ends_with(".attn_k");
}

}  // namespace anywarp::gguf
