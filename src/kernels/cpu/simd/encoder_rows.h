// LayerNorm and GELU of plain rows. primitives.h describes each.
#pragma once

#include "kernels/cpu/simd/types.h"
#include "kernels/shared/encoder.h"

namespace anywarp::cpu::ANYWARP_SIMD_BUILD {

// The variance is taken around the mean, in a pass of its own: a row may lie far from zero.
inline void layer_norm(float* out, const float* x, const float* gain, const float* bias, int64_t count, float eps) {
  Floats sums{};
  for_each_vector(count, [&](int64_t i, int64_t lanes) { sums += load(x + i, lanes); });
  const float mean = sum_of(sums) / static_cast<float>(count);
  Floats squares{};
  for_each_vector(count, [&](int64_t i, int64_t lanes) {
    Floats centred = load(x + i, lanes) - mean;
    for (int64_t lane = lanes; lane < kLanes; ++lane) centred[lane] = 0;
    squares = multiply_add(centred, centred, squares);
  });
  const float factor = 1 / __builtin_sqrtf(sum_of(squares) / static_cast<float>(count) + eps);
  for_each_vector(count, [&](int64_t i, int64_t lanes) {
    const Floats shift = bias != nullptr ? load(bias + i, lanes) : Floats{};
    store(out + i, multiply_add((load(x + i, lanes) - mean) * factor, load(gain + i, lanes), shift), lanes);
  });
}

inline Floats exact_gelu(Floats x) {
  const Floats size = -max(Floats(Words(x) | 0x80000000), broadcast(-kGeluReach));
  Floats tail = multiply_add(broadcast(kGeluTail6), size, broadcast(kGeluTail5));
  tail = multiply_add(tail, size, broadcast(kGeluTail4));
  tail = multiply_add(tail, size, broadcast(kGeluTail3));
  tail = multiply_add(tail, size, broadcast(kGeluTail2));
  tail = multiply_add(tail, size, broadcast(kGeluTail1));
  tail = multiply_add(tail, size, broadcast(kGeluTail0));
  return max(Floats{}, x) - size * exp2(tail);
}

inline Floats tanh_gelu(Floats x) { return times_sigmoid(x, x * (kGeluLinear + kGeluCubic * x * x)); }

ANYWARP_FLATTEN inline void gelu(float* out, const float* x, const float* bias, int64_t count, bool tanh_form) {
  for_each_vector(count, [&](int64_t i, int64_t lanes) {
    const Floats value = bias != nullptr ? load(x + i, lanes) + load(bias + i, lanes) : load(x + i, lanes);
    store(out + i, tanh_form ? tanh_gelu(value) : exact_gelu(value), lanes);
  });
}

}  // namespace anywarp::cpu::ANYWARP_SIMD_BUILD
