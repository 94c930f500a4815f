// Every GPU kernel takes one of these structs, so the host and the kernel cannot disagree on its arguments.
// Written in the GPU dialect.
#pragma once

#include "device/gpu/hand_over_layout.h"
#include "device/gpu/tensor_map.h"
#include "kernels/shared/batch.h"
#include "kernels/shared/routing.h"

namespace anywarp {

constexpr int kMaxRank = 6;

struct CopyArguments {
  void* out;
  const void* in;
  long long count;
  long long shape[kMaxRank];  // only the kernel's kRank first axes are used
  long long out_strides[kMaxRank];
  long long in_strides[kMaxRank];
};

struct BinaryArguments {
  void* out;
  const void* a;
  const void* b;
  long long count;
};

struct ArgmaxArguments {
  int* out;
  const void* x;
  int cols;
};

struct EmbeddingArguments {
  void* out;
  const void* table;
  const int* ids;
  const int* last_tokens;  // an id of -1 - slot stands for last_tokens[slot]
  float scale;
};

struct ExpandArguments {
  void* out;
  const void* weight;
  const int* ids;  // null for all rows in order
  const int* last_tokens;
  long long chunks;  // of `out`
  float scale;
};

struct NormalizeArguments {
  void* out;
  const void* x;
  const float* gain;
  float* scales;  // [rows]: what each row of `out` must be multiplied by
  float eps;
  const float* sum_factor;
  const int* sources;  // optional, for unit_operand: the row of x that each row of `out` is made from
};

// Queries, and then keys.
struct ProjectionNormArguments {
  float* qkv;
  float* squares;  // [tokens, 2]
  const float* gains[2];
  float shares[2];  // of this rank's sum of squares in the mean
  float eps;
};

struct SoftCapArguments {
  float* x;
  long long count;
  float cap;
};

struct LinearArguments {
  void* out;
  const void* x;  // for linear_finish, the result of BLAS
  const void* weight;
  const float* bias;
  const float* gain;
  const float* scales;
  const int* column_order;
  int tokens;
  float eps;

  // For a grouped GEMM. `weight` holds the matrices [first_matrix, first_matrix + matrices), and others are skipped.
  const int* groups;
  long long matrix_bytes;
  int first_matrix;
  int matrices;
  int fan_out;

  // For blocks that share an output tile.
  float* partials;
  unsigned* counters;
  int block_steps;
};

// A product whose operands come by bulk copies.
struct GroupArguments {
  TensorMap x;
  TensorMap codes;
  TensorMap sides[3];  // the other planes of a quantised weight
  LinearArguments linear;
  int whole_tiles;
  int split_steps;  // of the other tiles
  int read_once;    // the weights need not stay in that cache
};

// Matrices in the CPU's layout become some rows of as many dense matrices.
struct PanelArguments {
  void* out;
  const void* panels;
  long long member_bytes;
  int panel_bytes;
  int outputs;       // of each matrix in `panels`
  int first_output;  // where those lie among the dense matrix's
  int all_outputs;
};

struct HandBackArguments {
  float* sums;
  const float* from;
  int count;
};

struct AnglesArguments {
  float* angles;
  const int* positions;
  const float* inverse_frequencies;
  int tokens;
  float magnitude;
};

struct RopeArguments {
  void* out;
  const void* x;
  const float* angles;
  long long pairs;
  int heads;
};

struct AttentionArguments {
  void* out;         // [tokens, heads, head_dim]
  const float* qkv;  // [tokens, heads + 2 * kv_heads, head_dim]
  const float* angles;
  const float* q_gain;
  const float* k_gain;
  void* cache;  // [pages, kv_heads], each as gpu/attention/page.h describes
  union {
    void* queries;             // in prefill: [tokens, heads, padded head_dim], rotated
    const KeyPart* key_parts;  // in decode, or null for one of each sequence
  };
  const SequenceSpan* sequences;
  const int* page_table;
  const int* cache_slots;  // [tokens]: page * kPageTokens + offset
  float* partials;         // results of the splits; decode only
  unsigned* counters;
  int first_token;  // of the prefill
  float eps;
  float scale;      // of the scores
  float key_scale;  // static scales of an 8-bit cache, or 0
  float value_scale;
  float query_growth;
  union {
    const float* sinks;    // [heads]
    const int* positions;  // [tokens], for queries that grow
  };
};
static_assert(sizeof(AttentionArguments) <= 128, "past that size, NVRTC compiles the tuned decode kernel otherwise");

struct GroupAttentionArguments {
  TensorMap queries;  // [heads, tokens, bytes]
  TensorMap cache;    // [pages, kv_heads x 2, kPageTokens, bytes]
  AttentionArguments attention;
};

// Intermediate tensors are [heads, tokens, ...].
struct LatentArguments {
  const float* queries;     // [tokens, heads, plain + rotary]
  const float* compressed;  // [tokens, rank + rotary]
  const float* gain;
  const float* angles;
  void* plain_queries;
  void* rotated_queries;
  const void* absorbed_queries;
  void* out;
  void* cache;  // [pages], each as gpu/attention/latent_page.h describes
  const SequenceSpan* sequences;
  const int* page_table;
  const int* cache_slots;
  float* partials;
  int tokens;
  int sequence_count;
  int splits;
  float eps;
  float scale;        // of the scores
  float cache_scale;  // the static scale of an 8-bit cache, or 0

  // A prompt with at least so many tokens in this step, and at most so many positions, is expanded and not absorbed.
  int least_expanded_tokens;
  int most_expanded_positions;
  void* whole_queries;  // for those: [heads, tokens, plain + rotary]
};

// Some heads of one sequence.
struct ExpansionArguments {
  LatentArguments latent;
  const void* keys;  // the matrices of all heads
  const void* values;
  void* pages;  // the result, with a sequence for each head
  SequenceSpan* sequences;
  int* page_table;
  int first_head;
  int first_token;
  int tokens;
  int positions;
  int first_page;  // in the batch's table
};

}  // namespace anywarp
