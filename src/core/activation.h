#pragma once

namespace anywarp {

// What a gated MLP applies to its gate: activation(gate) * up.
enum class Activation {
  kSilu,      // x sigmoid(x)
  kGeluTanh,  // x sigmoid(2 sqrt(2 / pi) (x + 0.044715 x^3)), which equals GELU's tanh form
};

}  // namespace anywarp
