#pragma once

#include "ops/reference.h"
#include "tensor/workspace.h"

namespace anywarp::ops {

// All three tensors have one shape and one float type. `out` may be an input.
void add(Workspace& workspace, const Tensor& out, const Tensor& a, const Tensor& b);
void swiglu(Workspace& workspace, const Tensor& out, const Tensor& gate, const Tensor& up);  // silu(gate) * up

}  // namespace anywarp::ops

namespace anywarp::reference {

Floats add(const Floats& a, const Floats& b);
Floats swiglu(const Floats& gate, const Floats& up);

}  // namespace anywarp::reference
