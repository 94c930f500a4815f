// The register-tiled product behind every linear layer and both halves of attention.
#pragma once

#include "kernels/cpu/primitives.h"
#include "kernels/cpu/simd/types.h"

namespace anywarp::cpu::ANYWARP_SIMD_BUILD {

// The most vectors of a strip's rows whose sums fit in registers, beside their weights and a token's operand.
constexpr int vectors_per_pass(int tokens) {
  int vectors = kStripRows / kLanes;
  while (vectors * (tokens + 1) + 2 > kRegisters) vectors /= 2;
  return vectors;
}

// Rows [first_row, first_row + kVectors * kLanes) of the strip.
template <class Type, int kTokens, int kVectors>
inline void multiply_pass(const TileProduct& product, int first_row) {
  using Multiplier = typename Type::Multiplier;
  constexpr int kPanels = (kVectors * kLanes + kPanelRows - 1) / kPanelRows;
  constexpr int kLinePairs = kLineFloats / Multiplier::kSteps;
  const auto panel_of = [](int vector) { return int64_t{vector} * kLanes / kPanelRows; };
  const auto row_of = [&](int vector) { return int64_t{first_row + vector * kLanes} % kPanelRows; };
  const int64_t first_panel = first_row / kPanelRows;
  float* const stored_sums = product.sums + first_panel * kTokens * kPanelRows;
  const auto stored_sum = [&](int token, int vector) {
    return stored_sums + (panel_of(vector) * kTokens + token) * kPanelRows + row_of(vector);
  };

  Floats sums[kTokens][kVectors];
  ANYWARP_UNROLL
  for (int token = 0; token < kTokens; ++token) {
    ANYWARP_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[token][v] = product.accumulate ? load(stored_sum(token, v)) : Floats{};
  }

  const std::byte* pair = product.strip + first_panel * product.panel_stride;
  const std::byte* line = product.x;
  int64_t prefetched = 0;
  for (int64_t pairs = product.cols / 2; pairs > 0; pairs -= kLinePairs, line += int64_t{kTokens} * kLineBytes) {
    const std::byte* const line_end = line + least(pairs, kLinePairs) * Multiplier::kSteps * 4;
#pragma GCC unroll 1
    for (const std::byte* word = line; word < line_end; pair += Type::kPairBytes, prefetched += product.ahead_step) {
      ANYWARP_UNROLL
      for (int i = 0; i < kPanels * Type::kPairBytes / kLineBytes; ++i)
        __builtin_prefetch(product.ahead[first_panel + i % kPanels] + prefetched + int64_t{i} / kPanels * kLineBytes, 0,
                           2);
      ANYWARP_UNROLL
      for (int step = 0; step < Multiplier::kSteps; ++step, word += 4) {
        Floats weights[kVectors];
        ANYWARP_UNROLL
        for (int v = 0; v < kVectors; ++v)
          weights[v] = Multiplier::weights(pair + panel_of(v) * product.panel_stride, step, row_of(v));
        ANYWARP_UNROLL
        for (int token = 0; token < kTokens; ++token) {
          const Floats x = Multiplier::operand(word + int64_t{token} * kLineBytes);
          ANYWARP_UNROLL
          for (int v = 0; v < kVectors; ++v) sums[token][v] = Multiplier::accumulate(weights[v], x, sums[token][v]);
        }
      }
    }
  }

  ANYWARP_UNROLL
  for (int token = 0; token < kTokens; ++token) {
    ANYWARP_UNROLL
    for (int v = 0; v < kVectors; ++v) store(stored_sum(token, v), sums[token][v]);
  }
}

template <class Type, int kTokens>
void multiply(const TileProduct& product) {
  constexpr int kVectors = vectors_per_pass(kTokens);
  for (int row = 0; row < kStripRows; row += kVectors * kLanes) multiply_pass<Type, kTokens, kVectors>(product, row);
}

}  // namespace anywarp::cpu::ANYWARP_SIMD_BUILD
