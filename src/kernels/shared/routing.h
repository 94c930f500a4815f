// How a token chooses its experts, and how their work is laid out. Written in the GPU dialect.
#pragma once

namespace anywarp {

constexpr int kMaxExperts = 1024;
constexpr int kMaxChosenExperts = 64;

// Scores are a softmax or a sigmoid of the router's logits. A bias, if there is one, steers the choice but not the
// weights. Experts are chosen only from the best groups: by the sum of their two best sigmoids, or their best softmax.
struct Routing {
  int experts = 0;
  int chosen = 0;
  int groups = 1;  // divides `experts`
  int chosen_groups = 1;
  bool sigmoid = false;
  bool normalize = false;      // the chosen weights, to a sum of 1
  float scale = 1;             // of the weights, last
  bool root_softplus = false;  // the scores are sqrt(softplus(logit)) instead. Only with one group
};

// The kinds of grouped GEMM: how a block finds its matrix and its rows from its z index.
constexpr int kUngrouped = 0;
constexpr int kByHead = 1;     // matrix z, and the z-th run of `tokens` rows
constexpr int kByPair = 2;     // matrix groups[z], row z / fan_out of x, and row z of the result
constexpr int kBySegment = 3;  // as the z-th Segment of `groups` says

// Rows that share an expert. An unused one has no rows.
struct Segment {
  int matrix;
  int first_row;
  int rows;
};

struct RouteArguments {
  int* ids;        // [tokens, chosen], the best first
  float* weights;  // [tokens, chosen]
  const float* logits;
  const float* bias;
  float scale;
  const float* expert_scales;
  const int* table;     // [vocabulary, chosen], where each token's experts are fixed
  const float* tokens;  // their ids
};

struct SortArguments {
  Segment* segments;
  int* rows;     // [pairs]: where each pair of a token and an expert lies
  int* sources;  // [row_count]: each row's token
  const int* ids;
  int pairs;
  int chosen;
  int experts;  // ids of this or more are skipped
  int segment_rows;
  int segment_count;
  int row_count;
};

struct WeightedSumArguments {
  float* out;
  const float* results;
  const float* weights;
  const int* ids;
  const int* rows;  // null: a pair's row is its number
  int experts;      // ids of this or more are skipped
};

}  // namespace anywarp
