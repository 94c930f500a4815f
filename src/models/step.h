// What a layer sees of a forward pass.
//
// A norm and a projection do nothing when called: they return a note of the work, and whatever consumes the note runs
// it fused. So `x += mlp(step, norm(x))` is two kernels.
#pragma once

#include <functional>
#include <span>

#include "ops/batch.h"
#include "ops/moe/route.h"
#include "ops/rows/rms_norm.h"

namespace anywarp {

// What a layer got for a rotary table or a cache that it declared. A Step turns them into tensors.
struct RotaryHandle {
  int table = 0;
};

struct CacheHandle {
  int cache = 0;
  int group = 0;  // caches of one group share a page table
};

// Each sees, and may change, what a pass computes.
struct DebugHooks {
  std::function<void(const Tensor&)> stream;       // the residual stream: after the embedding, and after each layer
  std::function<void(const ops::Routes&)> routes;  // of each layer that has experts
};

struct Step {
  int tokens() const { return batches[0].tokens; }

  // The step's sequences, with the page table of that cache.
  const ops::Batch& batch(CacheHandle handle) const { return batches[handle.group]; }
  // A row for each page, or for each state.
  const Tensor& cache(CacheHandle handle) const { return caches[handle.cache]; }
  // float32 [tokens, rotary dim]: cosines, then sines.
  const Tensor& angles(RotaryHandle handle) const { return rotary_angles[handle.table]; }

  Workspace& workspace;
  std::span<const ops::Batch> batches;  // one for each cache group
  std::span<const Tensor> caches;
  const DebugHooks& hooks;
  std::span<const Tensor> rotary_angles;
  Tensor layer_inputs;  // float32 [layers, tokens, width], in a model whose layers have a LayerInputSpec
  Tensor token_ids;     // float32 [tokens, 1], in a model whose layers read them
  Tensor choice;        // int32 [tokens, budget], where layers share an indexer: what the latest one chose
};

// Rows, [tokens, width], to be normalised by whoever reads them if `norm` is set.
struct Input {
  Tensor x;
  ops::Norm norm;
};

// Turns rows into rows: a matrix product, or a mixture of experts.
class Operation {
 public:
  Operation() = default;
  virtual ~Operation() = default;
  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;

  virtual int64_t outputs() const = 0;

  // out: [tokens, outputs] gets the result, or with `accumulate` has it added.
  virtual void run(const Step& step, const Tensor& out, const Input& input, bool accumulate) const = 0;
};

// An operation that has yet to run.
struct Pending {
  // Runs it, into the workspace.
  Tensor as(DType dtype) const {
    Tensor out = step.workspace.take(dtype, {input.x.size(0), operation.outputs()});
    operation.run(step, out, input, /*accumulate=*/false);
    return out;
  }

  const Step& step;
  const Operation& operation;
  Input input;
};

inline void operator+=(const Tensor& residual, const Pending& pending) {
  pending.operation.run(pending.step, residual, pending.input, /*accumulate=*/true);
}

}  // namespace anywarp
