// What each block of a layer is: its sizes and options, for the whole model. A family reads these from a model's files,
// and models/layers builds the blocks from them.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/activation.h"
#include "core/delta_heads.h"
#include "kernels/shared/routing.h"

namespace anywarp {

struct RotarySpec {
  std::vector<float> inverse_frequencies;  // [dim() / 2], radians per position, scaling applied
  float magnitude = 1;                     // multiplies both cosine and sine (YaRN's attention factor)
  double score_growth = 1;                 // for YaRN's mscale_all_dim: latent attention multiplies its scores by it
  int max_positions = 0;                   // the longest context that the scaling is meant for
  std::string description;                 // the values in force, for the log
  // LongRoPE's other frequencies. They take the place of the first where the context is at most original_positions.
  std::vector<float> short_frequencies;

  // What the frequencies came from, for writing them out again. kYarn is YaRN with its usual ramp.
  enum class Scaling { kNone, kLinear, kYarn, kOther };
  Scaling scaling = Scaling::kNone;
  double theta = 0;
  double factor = 1;  // these two are of kLinear and kYarn
  int original_positions = 0;

  // Where images give tokens several positions: the axis that each pair turns with. Else it is empty.
  std::vector<int32_t> axes;

  int dim() const { return 2 * static_cast<int>(inverse_frequencies.size()); }  // the part of a head that is rotated
};

// Grouped-query attention with rotary positions.
struct AttentionSpec {
  int heads = 0;
  int kv_heads = 0;  // divides `heads`
  int head_dim = 0;  // even
  RotarySpec rotary;
  bool interleaved = false;    // a rotary pair is two neighbours; else one element from each half
  std::optional<float> scale;  // of the scores; 1 / sqrt(head_dim) if absent
  int window = 0;              // if set, a token sees only so many positions, its own included
  bool qkv_bias = false;
  bool output_bias = false;
  bool head_norms = false;  // an RMS norm on each query and key head
  bool gated = false;       // q_proj also makes a gate for each element of the result
  int input_width = 0;      // if it is not the model's hidden size

  bool projection_norms = false;   // an RMS norm on all query heads together, and one on all key heads
  bool value_norms = false;        // with head_norms: one without a gain on each value head
  bool keys_as_values = false;     // there is no v_proj: a value is k_proj's result
  bool sinks = false;              // each head has a stored score that takes part in its softmax, and has no value
  std::optional<int> cache_layer;  // it makes no keys or values, and reads those of that earlier layer
  // If the span is set, queries are multiplied by 1 + growth * ln(1 + floor(position / span)).
  int query_span = 0;
  float query_growth = 0;
};

// Multi-head latent attention (MLA).
struct LatentAttentionSpec {
  int heads = 0;
  int rank = 0;        // of the latent that keys and values come from
  int query_rank = 0;  // 0: queries are not compressed
  int plain_dim = 0;   // the part of a query or key head that is not rotated
  int value_dim = 0;
  RotarySpec rotary;
  bool interleaved = true;
  bool bias = false;
};

// Gated DeltaNet, a linear attention that keeps a state in place of keys and values.
struct GatedDeltaSpec {
  DeltaHeads heads;
};

// down(activation(gate(x)) * up(x))
struct MlpSpec {
  int width = 0;
  bool bias = false;
  Activation activation = Activation::kSilu;
};

// A mixture of experts: those that a router chooses for each token, and perhaps a shared one that every token takes.
struct MoeSpec {
  Routing routing;
  int width = 0;             // of a routed expert
  bool choice_bias = false;  // a stored bias steers the router's choice
  int shared_width = 0;      // 0: there is no shared expert
  std::string shared_name = "shared_experts";
  bool shared_gate = false;                   // a sigmoid of the input weighs the shared expert
  Activation activation = Activation::kSilu;  // of all experts
  bool bias = false;                          // on the router's logits, and on each product of a routed expert

  // If set, a dense MLP of that width runs beside the experts, in place of a shared one. See layers/parallel_moe.cpp.
  int dense_width = 0;
  bool expert_scales = false;  // with dense_width: a stored factor on the result of each expert
};

// A layer's own embedding of the token (per-layer embeddings): x += norm(project(gelu(gate(x)) * embedding)).
struct LayerInputSpec {
  int layer = 0;
  int width = 0;  // the same in all layers
};

// x += attention(norm(x)), and then x += mlp(norm(x)).
struct LayerSpec {
  std::variant<AttentionSpec, LatentAttentionSpec, GatedDeltaSpec> attention;
  std::variant<MlpSpec, MoeSpec> mlp;
  bool post_norms = false;                  // what each of the two adds is normalised too
  std::optional<LayerInputSpec> own_input;  // comes after the MLP
  bool scaled = false;                      // with post_norms: a stored factor multiplies x at the end
};

}  // namespace anywarp
