#pragma once

#include "ops/gemm/matrix.h"
#include "ops/moe/route.h"

namespace anywarp::ops {

// Those of a layer's experts that lie on one device.
struct Experts {
  // Two sets with a member for each expert.
  struct Slice {
    Matrix gate_up;
    Matrix down;
  };

  // One, or on a host with several memory nodes one for each: a run of both matrices' outputs, in order.
  std::vector<Slice> slices;
  int64_t first = 0;  // its number in the layer; 0 on a card

  explicit operator bool() const { return !slices.empty(); }
  int64_t count() const { return *this ? slices[0].down.count() : 0; }
  bool holds(int32_t id) const { return id >= first && id < first + count(); }
  int64_t bytes() const;
};

// The slice on whose memory node a thread of the pool is kept.
constexpr size_t home_slice(int thread, size_t slices) { return thread % slices; }

class ExpertStream;

// The experts that follow a card's own, if they are brought to it for this step.
struct StreamedExperts {
  ExpertStream* stream = nullptr;
  const Experts* on_host = nullptr;

  int64_t count() const { return stream != nullptr ? on_host->count() : 0; }
};

// out[token] += weight * down(gate_up(x[token])), over those of its routes that lead to these experts or the streamed
// ones. x and out: float32 [tokens, hidden]. `layer_experts` counts those on other devices too.
void experts(Workspace& workspace, const Tensor& out, const Tensor& x, const Routes& routes, const Experts& held,
             int64_t layer_experts, const StreamedExperts& streamed = {});

// For a lone token: guesses of its routes, as many as it has. They only warm caches, so they may hold anything, and a
// card may be writing them.
struct Guesses {
  int32_t* own = nullptr;              // what the layer before took for this one's
  int32_t* next = nullptr;             // of the next layer...
  const Experts* next_held = nullptr;  // ...whose likely experts the threads read while they wait for it
};

// The CPU's half of experts(), after its checks.
void experts_on_cpu(Workspace& workspace, const Tensor& out, const Tensor& x, const Routes& routes, const Experts& held,
                    const Guesses& guesses = {});

}  // namespace anywarp::ops
