#pragma once

#include "ops/matrix.h"
#include "ops/route.h"

namespace anywarp::ops {

// Those of a layer's experts that lie on one device: two sets with a member for each.
struct Experts {
  Matrix gate_up;
  Matrix down;
  int64_t first = 0;  // its number in the layer; 0 on a card

  explicit operator bool() const { return static_cast<bool>(down.tensor()); }
  int64_t count() const { return *this ? down.count() : 0; }
  int64_t bytes() const { return *this ? gate_up.tensor().bytes() + down.tensor().bytes() : 0; }
};

// out[token] += weight * down(gate_up(x[token])), over those of its routes that lead to these experts.
// x and out: float32 [tokens, hidden]. `layer_experts` counts those on other devices too.
void experts(Workspace& workspace, const Tensor& out, const Tensor& x, const Routes& routes, const Experts& held,
             int64_t layer_experts);

// The two halves of it.
void experts_on_cpu(Workspace& workspace, const Tensor& out, const Tensor& x, const Routes& routes,
                    const Experts& held);
void experts_on_gpu(Workspace& workspace, const Tensor& out, const Tensor& x, const Routes& routes, const Experts& held,
                    int64_t layer_experts);

}  // namespace anywarp::ops
