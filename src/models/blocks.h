// The parts that model families are composed of. Each takes its weights by the checkpoint's names.
//
// A norm and a projection do nothing when called: they return a note of the work, and whatever consumes the note runs
// it fused. So `x += mlp(step, norm(x))` is two kernels.
#pragma once

#include "models/weights.h"
#include "ops/attention/attention.h"
#include "ops/gemm/linear.h"
#include "ops/moe/route.h"
#include "ops/transfer/host_link.h"

namespace anywarp {

// Each sees, and may change, what a pass computes.
struct DebugHooks {
  std::function<void(const Tensor&)> stream;       // the residual one: after the embedding, and after each layer
  std::function<void(const ops::Routes&)> routes;  // of each layer that has experts
};

// What all layers of one forward pass share.
struct Step {
  Workspace& workspace;
  const ops::Batch& batch;
  Tensor angles;
  const DebugHooks& hooks;
  ops::HostLink* host = nullptr;        // if some experts are there
  ops::ExpertStream* stream = nullptr;  // if they come to the card for this step
  ops::Collectives* ranks = nullptr;    // if there are several
};

// What a layer keeps of a sequence between steps: pages of kPageTokens positions, or one recurrent state.
struct Keeps {
  int64_t page_elements = 0;  // of the model's type
  int window = 0;             // if set, it reads only so many of the latest positions
  int64_t state_floats = 0;
};

// Rows, to be normalised by whoever reads them if `norm` is set.
struct Input {
  Tensor x;
  ops::Norm norm;
};

// With act-order, the stored columns that a rank holds multiply inputs of all ranks.
struct ScatteredColumns {
  Tensor order;       // of the whole matrix; absent if they are in order
  int64_t first = 0;  // of this rank's inputs, and of its stored columns
};

// A product that has yet to run.
struct Projection {
  Workspace& workspace;
  const ops::Stack& weight;
  Tensor x;
  ops::Fusion fusion;
  ops::Collectives* ranks = nullptr;  // if each has some of the columns, so that the result is the sum of theirs
  ScatteredColumns columns;

  Tensor as(DType dtype) const;

  // This rank's term alone, for a caller that sums over the ranks later.
  Projection term() const;
};

void operator+=(const Tensor& residual, Projection projection);

class RmsNorm {
 public:
  RmsNorm(Weights& weights, const std::string& name, int64_t width, float eps);
  Input operator()(const Tensor& x) const { return {x, norm_}; }
  const ops::Norm& norm() const { return norm_; }

 private:
  ops::Norm norm_;
};

class Linear {
 public:
  // Several modules that read the same input become one product.
  Linear(Weights& weights, const std::vector<Weights::Part>& modules, int64_t cols, bool bias, bool gated = false);
  explicit Linear(ops::Stack weight) : weight_(std::move(weight)) {}

  DType dtype() const { return weight_.pieces[0].dtype(); }
  Projection operator()(const Step& step, const Input& input) const;

 private:
  ops::Stack weight_;
  Tensor bias_;
  std::optional<ScatteredColumns> divided_;  // if ranks divide the columns
};

// down(silu(gate(x)) * up(x))
class GatedMlp {
 public:
  struct Options {
    bool bias = false;
    int width = 0;  // 0: the config's intermediate_size
  };

  GatedMlp(Weights& weights, const std::string& name, const ModelConfig& config, Options options);
  Projection operator()(const Step& step, const Input& input) const;

 private:
  Linear gate_up_proj_;
  Linear down_proj_;
};

// Grouped-query attention with rotary positions.
class SelfAttention {
 public:
  struct Options {
    bool qkv_bias = false;
    bool output_bias = false;
    bool head_norms = false;
    bool interleaved = false;  // these three are as in ops::AttentionHeads
    bool gated = false;
    int window = 0;
  };
  static constexpr const char* kName = "self_attn";

  SelfAttention(Weights& weights, const std::string& name, const ModelConfig& config, Options options);

  Keeps keeps() const { return {heads_.page_elements(), heads_.window}; }
  Projection operator()(const Step& step, const Input& input, const Tensor& cache) const;

 private:
  ops::AttentionHeads heads_;
  Linear qkv_proj_;
  Linear o_proj_;
  Tensor q_norm_;
  Tensor k_norm_;
  float eps_;
};

}  // namespace anywarp
