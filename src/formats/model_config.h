// One checked description of a model, whatever files it came from.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/delta_heads.h"
#include "core/dtype.h"
#include "core/math.h"
#include "formats/generation.h"
#include "kernels/shared/routing.h"

namespace anywarp {

// No config claims a longer context than this, so sums of positions fit an int.
constexpr int kMaxPositions = 1 << 30;

// Far above any real model, and low enough that a fused width fits an int and the bytes of all weights an int64_t.
constexpr int kMaxVocabulary = 1 << 24;
constexpr int kMaxWidth = 1 << 20;
constexpr int kMaxCount = 1 << 12;  // of layers, and of heads
constexpr int kMaxRanks = 256;

struct RotaryConfig {
  std::vector<float> inverse_frequencies;  // [dim() / 2], radians per position, scaling applied
  float magnitude = 1;                     // multiplies both cosine and sine (YaRN's attention factor)
  std::string description;                 // the values in force, for the log

  // What the frequencies came from, for writing them out again. kYarn is yarn with its usual ramp.
  enum class Scaling { kNone, kLinear, kYarn, kOther };
  Scaling scaling = Scaling::kNone;
  double theta = 0;
  double factor = 1;  // these two are of kLinear and kYarn
  int original_positions = 0;
  double score_growth = 1;  // what DeepSeek's attention multiplies all scores by, for YaRN's mscale_all_dim

  int dim() const { return 2 * static_cast<int>(inverse_frequencies.size()); }  // the part of a head that turns
};

struct MixtureConfig {
  Routing routing;
  bool biased = false;         // the choice of experts
  int width = 0;               // of an expert
  int shared_width = 0;        // of the experts that every token takes, together; 0 if there are none
  std::vector<bool> in_layer;  // the others are dense

  bool used_in(int layer) const { return !in_layer.empty() && in_layer[layer]; }
};

// Of latent attention. The model's head_dim is then only the rotary part of a head.
struct LatentConfig {
  int rank = 0;        // 0: attention is of the usual kind
  int query_rank = 0;  // 0: queries are not compressed
  int plain_dim = 0;
  int value_dim = 0;
  bool interleaved = true;
};

struct DeltaConfig {
  DeltaHeads heads;
  std::vector<bool> in_layer;  // the others have attention. Empty if the family has no Gated DeltaNet
};

// Of a config that describes one rank's share of a model. Heads and widths are then that rank's.
struct RankConfig {
  int index = 0;
  int count = 1;
  int first_expert = 0;
  int absent_experts = 0;  // of a layer

  // Ranks have equally many rows of the output matrix, so the last may overlap.
  static int64_t vocab_offset(int64_t words, int rank, int ranks) {
    return std::min(rank * ceil_div(words, ranks), words - ceil_div(words, ranks));
  }
};

struct ModelConfig {
  // Whether a tensor whose name is `prefix`, a number and a dot belongs to a draft layer.
  bool is_of_draft_layer(std::string_view name, std::string_view prefix) const {
    int layer = -1;
    if (name.starts_with(prefix)) std::from_chars(name.data() + prefix.size(), name.data() + name.size(), layer);
    return layer >= num_layers && layer < num_layers + draft_layers;
  }

  std::string model_type;  // as in config.json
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
  bool head_norms = false;  // where the family leaves that open
  int sliding_window = 0;   // 0 if attention sees the whole context
  bool tie_word_embeddings = false;
  std::optional<DType> dtype;  // as the config states it
  RotaryConfig rotary;
  MixtureConfig mixture;
  LatentConfig latent;
  DeltaConfig delta;
  RankConfig rank;
  int draft_layers = 0;  // stored after the last layer, for predicting further tokens. They are not used
  GenerationConfig generation;
};

}  // namespace anywarp
