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

// Chooses for each token the keys that attention sees. ops/sparse/indexer.h gives the arithmetic.
struct IndexerSpec {
  int heads = 0;
  int dim = 0;
  int budget = 0;            // how many it chooses: positions, or spans of them
  bool interleaved = false;  // with latent attention: its own rotary pairs are neighbours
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
  std::optional<IndexerSpec> indexer;  // of positions. It needs a query_rank
  bool borrows_choice = false;         // the indexer is that of the latest layer that has one of its own
};

// Gated grouped-query attention with head norms, over the spans of positions that an indexer chooses.
struct SpanAttentionSpec {
  int heads = 0;
  int kv_heads = 0;
  int head_dim = 0;
  RotarySpec rotary;
  bool bias = false;
  int ratio = 0;  // positions in a span
  IndexerSpec indexer;
};

// Attention with one head of keys, which are its values too: over a window, and over compressed spans of positions.
struct CompressedAttentionSpec {
  int heads = 0;
  int head_dim = 0;
  int query_rank = 0;
  int groups = 0;      // of heads. Each group's result is first reduced by a matrix of its own
  int group_rank = 0;  // to this width
  int window = 0;
  int ratio = 0;  // positions in a span; 0 if it has only the window
  RotarySpec rotary;
  std::optional<IndexerSpec> indexer;  // with one, each span's key also draws on the span before

  int64_t group_width() const { return int64_t{heads} / groups * head_dim; }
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

  int routed_tokens = 0;  // if set, the size of the vocabulary: a stored table gives each token's experts
};

// A layer's own embedding of the token (per-layer embeddings): x += norm(project(gelu(gate(x)) * embedding)).
struct LayerInputSpec {
  int layer = 0;
  int width = 0;  // the same in all layers
};

// Embeddings of a token's latest n-grams. Each head hashes one n-gram, of 2 tokens or more, to a row of one table.
struct NgramSpec {
  std::vector<int64_t> multipliers;   // for the token, and for each one before it
  std::vector<int64_t> head_rows;     // for each head, the shortest n-grams first: how many rows it has,
  std::vector<int64_t> head_offsets;  // and its first
  int64_t rows = 0;
  int head_dim = 0;
  int shards = 1;  // of the table, if the files do not have it whole
  int taps = 0;    // of the convolution
  int64_t end_token = 0;
};

// Several residual streams (hyper-connections), which are of the whole model. See layers/stream_mixer.cpp.
struct StreamsSpec {
  int count = 1;
  int gate_rank = 0;   // if set, gates mix the streams, and the layers have no other norms
  int iterations = 0;  // else weights do, with these two as in ops::StreamWeighing
  float eps = 0;
  bool head_norms_all = false;       // the draft head normalises them together, and not one by one
  bool head_has_one_matrix = false;  // eh_proj, with the columns of e_proj and then of h_proj
};

// x += attention(norm(x)), and then x += mlp(norm(x)).
struct LayerSpec {
  std::variant<AttentionSpec, LatentAttentionSpec, GatedDeltaSpec, SpanAttentionSpec, CompressedAttentionSpec>
      attention;
  std::variant<MlpSpec, MoeSpec> mlp;
  bool post_norms = false;                  // what each of the two adds is normalised too
  std::optional<LayerInputSpec> own_input;  // comes after the MLP
  bool scaled = false;                      // with post_norms: a stored factor multiplies x at the end
  std::optional<NgramSpec> ngrams;          // with several streams: they are added first
};

}  // namespace anywarp
