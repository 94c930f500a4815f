// Phi-3, Phi-3.5 and Phi-4: Llama with fused matrices. Some have a window, LongRoPE, or a part of each head rotated.
#include "models/config/fused.h"
#include "models/families/list.h"

namespace anywarp {
namespace phi3 {
namespace {

// LongRoPE's divisors in a GGUF file.
constexpr const char* kLong = "rope_factors_long.weight";
constexpr const char* kShort = "rope_factors_short.weight";

void read_hf(const HfConfig& config, ModelConfig& model) {
  const HfDefaults defaults{.vocab_size = 32064,
                            .hidden_size = 3072,
                            .intermediate_size = 8192,
                            .max_positions = 4096,
                            .rms_norm_eps = 1e-5,
                            .eos_token_id = 32000,
                            .rotary = {.share = 1}};
  const MlpSpec mlp = config.read_sizes(defaults, model);
  AttentionSpec attention = config.read_attention(defaults, model);
  attention.window = config.read_window(0, model);
  model.set_all_layers({attention, mlp});
  model.tensors.alias = [=](Alias& alias) {
    find_in_qkv(alias, "self_attn.qkv_proj", attention);
    find_in_gate_up(alias, "mlp.gate_up_proj", mlp);
  };
}

void read_gguf(const GgufConfig& config, ModelConfig& model) {
  config.read_sizes(model);
  AttentionSpec attention = config.read_attention(model, /*partial_rotation=*/true);
  attention.window = config.read_window(model);
  if (RotarySpec& rotary = attention.rotary; config.has_tensor(kLong)) {
    rotary.original_positions = config["rope.scaling.original_context_length"].size(kMaxPositions);
    apply_longrope(config.read_divisors(kLong, rotary), config.read_divisors(kShort, rotary), rotary);
    model.tensors.skipped_prefixes = {kLong, kShort};
  }
  const MlpSpec mlp = config.read_mlp();
  model.set_all_layers({attention, mlp});
  config.add_end_tokens({"<|end|>"}, model);
  model.tensors.alias = [=, fused = config.has_tensor("blk.0.attn_qkv.weight")](Alias& alias) {
    if (fused) find_in_qkv(alias, "self_attn.qkv_proj", attention);
    find_in_gate_up(alias, "mlp.up_proj", mlp);
  };
}

GgufExtras gguf_extras(const ModelConfig& model) {
  GgufExtras extras{.attention = *model.first<AttentionSpec>(), .place = [mlp = *model.first<MlpSpec>()](Alias& alias) {
                      find_in_gate_up(alias, "mlp.up_proj", mlp);
                    }};
  RotarySpec& rotary = extras.attention->rotary;
  if (rotary.short_frequencies.empty()) return extras;
  extras.keys = {{"rope.scaling.original_context_length", rotary.original_positions}};
  extras.tables = {{kLong, rotary_divisors(rotary.theta, rotary.inverse_frequencies)},
                   {kShort, rotary_divisors(rotary.theta, rotary.short_frequencies)}};
  rotary.scaling = RotarySpec::Scaling::kNone;
  return extras;
}

}  // namespace
}  // namespace phi3

Family phi3_family() {
  return {.model_types = {"phi3"},
          .read_hf = phi3::read_hf,
          .gguf_architecture = "phi3",
          .read_gguf = phi3::read_gguf,
          .writes_gguf = {.window = true, .extras = phi3::gguf_extras}};
}

}  // namespace anywarp
