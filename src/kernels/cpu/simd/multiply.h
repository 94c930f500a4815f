// The register-tiled matmul behind every linear layer and both halves of attention.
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

// One pass over the columns, for as many rows from `first_row` on as fit in registers.
template <class Type, int kTokens>
[[gnu::always_inline]] inline void multiply_pass(const TileProduct& product, uint64_t first_row) {
  using Multiplier = typename Type::Multiplier;
  constexpr int kVectors = vectors_per_pass(kTokens);
  constexpr int kRows = kVectors * kLanes;
  constexpr int kLinePairs = kLineFloats / Multiplier::kSteps;
  const uint64_t first_panel = first_row / kPanelRows;
  const uint64_t row_in_panel = kRows < kPanelRows ? first_row % kPanelRows : 0;
  float* const first_sum = product.sums + first_panel * kTokens * kPanelRows + row_in_panel;
  const auto stored_sum = [first_sum](int64_t token, int64_t row) {
    return first_sum + (row / kPanelRows * kTokens + token) * kPanelRows + row % kPanelRows;
  };

  Floats sums[kTokens][kVectors];
  ANYWARP_UNROLL
  for (int token = 0; token < kTokens; ++token) {
    ANYWARP_UNROLL
    for (int64_t v = 0; v < kVectors; ++v)
      sums[token][v] = product.accumulate ? load(stored_sum(token, v * kLanes)) : Floats{};
  }

  const std::byte* pair = product.strip + first_panel * product.panel_stride;
  const std::byte* ahead = product.ahead + first_panel * product.ahead_stride;
  const std::byte* line = product.x;
  for (int64_t pairs = product.cols / 2; pairs > 0; pairs -= kLinePairs, line += int64_t{kTokens} * kLineBytes) {
    const std::byte* const line_end = line + least(pairs, kLinePairs) * Multiplier::kSteps * 4;
    const std::byte* word = line;
    do {
      ANYWARP_UNROLL
      for (int64_t offset = 0; offset < Type::kPairBytes; offset += kLineBytes) {
        prefetch(ahead + offset);
        if (kRows > kPanelRows) prefetch(ahead + product.ahead_stride + offset);
      }
      ANYWARP_UNROLL
      for (int step = 0; step < Multiplier::kSteps; ++step, word += 4) {
        Floats weights[kVectors];
        ANYWARP_UNROLL
        for (int64_t row = 0; row < kRows; row += kLanes)
          weights[row / kLanes] = Multiplier::weights(pair + row / kPanelRows * product.panel_stride, step,
                                                      row_in_panel + row % kPanelRows);
        ANYWARP_UNROLL
        for (int64_t token = 0; token < kTokens; ++token) {
          const Floats x = Multiplier::operand(word + token * kLineBytes);
          ANYWARP_UNROLL
          for (int v = 0; v < kVectors; ++v) sums[token][v] = Multiplier::accumulate(weights[v], x, sums[token][v]);
        }
      }
      pair += Type::kPairBytes;
      ahead += product.ahead_step;
    } while (word != line_end);
  }

  ANYWARP_UNROLL
  for (int token = 0; token < kTokens; ++token) {
    ANYWARP_UNROLL
    for (int64_t v = 0; v < kVectors; ++v) store(stored_sum(token, v * kLanes), sums[token][v]);
  }
}

template <class Type, int kTokens>
void multiply(const TileProduct& given) {
  const TileProduct product = given;  // a copy stays in registers
  for (int row = 0; row < kStripRows; row += vectors_per_pass(kTokens) * kLanes)
    multiply_pass<Type, kTokens>(product, row);
}

}  // namespace anywarp::cpu::ANYWARP_SIMD_BUILD
