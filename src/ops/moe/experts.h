#pragma once

#include "ops/gemm/matrix.h"
#include "ops/moe/expert_cache.h"
#include "ops/moe/route.h"

namespace anywarp::ops {

// The experts of one layer that lie on one device.
struct Experts {
  // Sets with a member for each expert. If the gate and the up half are stored differently, each is a set of its own:
  // gate_up is then not gated, and holds only the gate.
  struct Slice {
    Matrix gate_up;
    Matrix down;
    Matrix up;

    bool has_own_up() const { return up.rows() > 0; }
    std::span<Matrix Slice::*const> sets() const {
      static constexpr std::array kAll{&Slice::gate_up, &Slice::down, &Slice::up};
      return std::span(kAll).first(has_own_up() ? 3 : 2);
    }
  };

  // Of each set, or absent: float32 [experts, rows]. They are indexed by id, and cover the experts on the host too.
  struct Biases {
    Tensor gate_up;
    Tensor down;
    Tensor up;
  };

  // One, or on a NUMA host one for each node. Each holds a range of both matrices' outputs, in order.
  std::vector<Slice> slices;
  int64_t first = 0;  // the first one's id in the layer; 0 on a card
  Activation activation;
  Biases biases;
  // Only on the CPU. If set, the sets have members for only some of the experts, and it says for which.
  std::shared_ptr<ExpertCache> cache;

  explicit operator bool() const { return !slices.empty(); }
  int64_t members() const { return *this ? slices[0].down.count() : 0; }
  int64_t count() const { return cache ? cache->experts() : members(); }
  bool holds(int32_t id) const { return id >= first && id < first + count(); }
  int64_t bytes() const;
};

// The slice on whose NUMA node a thread of the pool is pinned.
constexpr size_t home_slice(int thread, size_t slices) { return thread % slices; }

class ExpertStream;

// The host's experts, if they are streamed to the card for this step. Their ids follow those of the card's own.
struct StreamedExperts {
  ExpertStream* stream = nullptr;
  const Experts* on_host = nullptr;

  int64_t count() const { return stream != nullptr ? on_host->count() : 0; }
};

// out[token] += weight * down(gate_up(x[token])), over those of its routes that lead to these experts or the streamed
// ones. x and out: float32 [tokens, hidden]. `layer_experts` counts those on other devices too. Only a card that
// streams none takes a `norm` for x.
void experts(Workspace& workspace, const Tensor& out, const Tensor& x, const Routes& routes, const Experts& held,
             int64_t layer_experts, const StreamedExperts& streamed = {}, const Norm& norm = {});

// Predicted expert ids for a step of one token, as many as it chooses. They are used only to prefetch, so they may hold
// anything, and a card may be writing them.
struct Guess {
  int32_t* ids = nullptr;
  const Experts* held = nullptr;
  std::span<const int32_t> places;  // by id, if `held` knows its experts by other numbers than the router
};

struct Guesses {
  Guess own;   // the previous layer's prediction for this one
  Guess next;  // the prediction for the next layer, whose experts idle threads prefetch
};

// The CPU's half of experts(), after its checks.
void experts_on_cpu(Workspace& workspace, const Tensor& out, const Tensor& x, const Routes& routes, const Experts& held,
                    const Guesses& guesses = {});

}  // namespace anywarp::ops
