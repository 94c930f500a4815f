#pragma once

#include "core/delta_heads.h"
#include "ops/batch.h"
#include "ops/reference.h"
#include "ops/rows/rms_norm.h"

namespace anywarp::ops {

// All float32.
struct DeltaWeights {
  Tensor taps;       // [taps, channels], the oldest first
  Tensor log_rates;  // [value_heads]
  Tensor step_bias;  // [value_heads]
  Norm norm;         // of each head of the result
};

// Gated DeltaNet between its projections. x: float32 [tokens, row_width] holds queries, keys and values, and then a
// gate z for each value and two numbers b and a for each value head. The first three pass through a causal convolution
// and silu, and queries and keys are scaled to unit length. Each token then updates each head's memory M:
//
//   M *= exp(-exp(log_rate) softplus(a + step_bias))
//   M += sigmoid(b) (v - M k) k^T
//   out = norm(M q / sqrt(key_dim)) silu(z)
//
// states: float32 [any, state_floats], in an order of the device's own. A sequence goes on from one row and leaves its
// state in one, as batch.state_rows says. out: [tokens, value_width], float32 on the CPU. On a GPU, prefills are
// multiplied in chunks, with operands rounded to `operand`.
void delta_rule(Workspace& workspace, const Tensor& out, const Tensor& x, const DeltaWeights& weights,
                const DeltaHeads& heads, DType operand, const Tensor& states, const Batch& batch);

}  // namespace anywarp::ops

namespace anywarp::reference {

struct DeltaWeights {
  Floats taps;
  Floats log_rates;
  Floats step_bias;
  Floats gain;
  float eps = 0;
};

// One sequence, from its start.
Floats delta_rule(const Floats& x, const DeltaWeights& weights, const DeltaHeads& heads);

}  // namespace anywarp::reference
