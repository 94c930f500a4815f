#pragma once

#include "core/activation.h"
#include "ops/reference.h"
#include "tensor/workspace.h"

namespace anywarp::ops {

// All three tensors have one shape and one float type. `out` may be an input.
void add(Workspace& workspace, const Tensor& out, const Tensor& a, const Tensor& b);
// activation(gate) * up
void glu(Workspace& workspace, const Tensor& out, const Tensor& gate, const Tensor& up, Activation activation);
inline void swiglu(Workspace& workspace, const Tensor& out, const Tensor& gate, const Tensor& up) {
  glu(workspace, out, gate, up, Activation::kSilu);
}

// x: float32 = cap * tanh(x / cap)
void soft_cap(const Tensor& x, float cap);

}  // namespace anywarp::ops

namespace anywarp::reference {

Floats add(const Floats& a, const Floats& b);
Floats glu(const Floats& gate, const Floats& up, Activation activation = Activation::kSilu);

}  // namespace anywarp::reference
