// The inner loops of the gated delta rule. primitives.h describes each.
#pragma once

#include "kernels/cpu/primitives.h"
#include "kernels/cpu/simd/types.h"

namespace anywarp::cpu::ANYWARP_SIMD_BUILD {

inline void convolve(float* out, const float* const* inputs, const float* weights, int64_t stride, int taps,
                     int count) {
  for (int i = 0; i < count; i += kLanes) {
    Floats sum{};
    for (int tap = 0; tap < taps; ++tap) {
      if (inputs[tap] != nullptr) sum = multiply_add(load(inputs[tap] + i), load(weights + tap * stride + i), sum);
    }
    store(out + i, silu(sum));
  }
}

// Uses several independent sums, to hide the latency of each addition.
inline void delta_step(const DeltaStep& step) {
  constexpr int64_t kWays = 8;
  const auto total = [](const Floats(&sums)[kWays]) {
    return ((sums[0] + sums[1]) + (sums[2] + sums[3])) + ((sums[4] + sums[5]) + (sums[6] + sums[7]));
  };
  const float* const key = step.key;
  const float* const query = step.query;
  const int64_t key_dim = step.key_dim;
  const float decay = step.decay;
  for (int lane = 0; lane < kLineFloats; lane += kLanes) {
    float* const memory = step.memory + lane;
    Floats known[kWays] = {};
    for (int64_t first = 0; first < key_dim; first += kWays) {
      ANYWARP_UNROLL
      for (int64_t i = 0; i < kWays; ++i)
        known[i] = multiply_add(load(memory + (first + i) * kLineFloats), broadcast(key[first + i]), known[i]);
    }
    const Floats change = (load(step.value + lane) - total(known) * decay) * step.strength;
    Floats recalled[kWays] = {};
    for (int64_t first = 0; first < key_dim; first += kWays) {
      ANYWARP_UNROLL
      for (int64_t i = 0; i < kWays; ++i) {
        float* const row = memory + (first + i) * kLineFloats;
        const Floats updated = multiply_add(change, broadcast(key[first + i]), load(row) * decay);
        store(row, updated);
        recalled[i] = multiply_add(updated, broadcast(query[first + i]), recalled[i]);
      }
    }
    store(step.out + lane, total(recalled));
  }
}

}  // namespace anywarp::cpu::ANYWARP_SIMD_BUILD
