#pragma once

namespace anywarp {

// How a gated MLP joins its two halves: activation(gate) * up.
struct Activation {
  enum Kind {
    kSilu,           // x sigmoid(x)
    kGeluTanh,       // x sigmoid(2 sqrt(2 / pi) (x + 0.044715 x^3)), which equals GELU's tanh form
    kShiftedSwiglu,  // x sigmoid(1.702 x), and it multiplies up + 1
  };

  constexpr Activation(Kind of = kSilu, float clamp_at = 0) : kind(of), limit(clamp_at) {}

  bool operator==(const Activation&) const = default;

  Kind kind;
  float limit;  // if set, the gate is first clamped to at most this, and up to within it on both sides
};

}  // namespace anywarp
