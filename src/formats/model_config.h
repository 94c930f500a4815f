// One checked description of a model, whatever files it came from.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/dtype.h"

namespace anywarp {

// No config claims a longer context than this, so sums of positions fit an int.
constexpr int kMaxPositions = 1 << 30;

// Far above any real model, and low enough that a fused width fits an int and the bytes of all weights an int64_t.
constexpr int kMaxVocabulary = 1 << 24;
constexpr int kMaxWidth = 1 << 20;
constexpr int kMaxCount = 1 << 12;  // of layers, and of heads

struct RotaryConfig {
  std::vector<float> inverse_frequencies;  // [head_dim / 2], radians per position, scaling applied
  float magnitude = 1;                     // multiplies both cosine and sine (YaRN's attention factor)
  std::string description;                 // the values in force, for the log

  // What the frequencies came from, for writing them out again. kYarn is yarn with its usual ramp.
  enum class Scaling { kNone, kLinear, kYarn, kOther };
  Scaling scaling = Scaling::kNone;
  double theta = 0;
  double factor = 1;  // these two are of kLinear and kYarn
  int original_positions = 0;
};

// What generation_config.json asks for; transformers' defaults where it is silent.
struct GenerationDefaults {
  float temperature = 0;  // 0 unless do_sample is set
  int top_k = 0;
  float top_p = 1;
  float min_p = 0;
  float repetition_penalty = 1;
};

struct ModelConfig {
  std::string model_type;  // "llama", "qwen2", "qwen3"
  int vocab_size = 0;
  int hidden_size = 0;
  int intermediate_size = 0;
  int num_layers = 0;
  int num_heads = 0;
  int num_kv_heads = 0;   // divides num_heads
  int head_dim = 0;       // even
  int max_positions = 0;  // the longest context that the model is meant for, rotary scaling included
  float rms_norm_eps = 0;
  bool attention_bias = false;  // as the config states it; a family may fix its own
  bool mlp_bias = false;
  bool tie_word_embeddings = false;
  std::optional<DType> dtype;  // as the config states it
  RotaryConfig rotary;
  std::vector<int32_t> eos_token_ids;  // the union from config.json and generation_config.json
  GenerationDefaults generation;
};

}  // namespace anywarp
