// FP8 weights, which are multiplied as float32. quant_primitives.h describes each.
#pragma once

#include "kernels/cpu/simd/quant_decode.h"

namespace anywarp::cpu::ANYWARP_SIMD_BUILD {

constexpr int kStripVectors = kStripRows / kLanes;

// Calls visit(v, weights) for each vector of a strip's rows, column after column, and next() after each column.
template <class Visit, class Next>
ANYWARP_INLINE void for_each_fp8_column(const PackedBlock& block, const Visit& visit, const Next& next) {
  const int64_t panel_stride = block.panel_stride;
  for_each_chunk<Planes<8>::kBytes, 1>(block, 0, [&](const std::byte* column, const RunFactors* factors) {
    // Moved into a float16, sign to sign and mantissa to mantissa, a code is 1/256 of its value, subnormal or not.
    Floats scales[kStripVectors];
    ANYWARP_UNROLL
    for (int64_t v = 0; v < kStripVectors; ++v) scales[v] = load(factors->scales + v * kLanes) * 256;
    for (int col = 0; col < kQuantChunk; ++col, column += kPanelRows) {
      ANYWARP_UNROLL
      for (int64_t row = 0; row < kStripRows; row += kLanes) {
        const Halves codes = sign_extend(column + row / kPanelRows * panel_stride + row % kPanelRows);
        visit(row / kLanes, from_float16(codes << 7 & 0xbfff) * scales[row / kLanes]);
      }
      next();
    }
  });
}

ANYWARP_FLATTEN inline void decode_fp8(float* out, const PackedBlock& block) {
  const int64_t panel_floats = (block.end_chunk - block.first_chunk) * kQuantChunk * kPanelRows;
  for_each_fp8_column(
      block,
      [&](int64_t v, Floats weights) {
        store(out + v * kLanes / kPanelRows * panel_floats + v * kLanes % kPanelRows, weights);
      },
      [&] { out += kPanelRows; });
}

ANYWARP_FLATTEN inline void multiply_fp8(float* stored, const PackedBlock& block, const float* x) {
  Floats sums[kStripVectors];
  ANYWARP_UNROLL
  for (int64_t v = 0; v < kStripVectors; ++v) sums[v] = load(stored + v * kLanes);
  for_each_fp8_column(
      block, [&](int64_t v, Floats weights) { sums[v] = multiply_add(weights, broadcast(*x), sums[v]); }, [&] { ++x; });
  ANYWARP_UNROLL
  for (int64_t v = 0; v < kStripVectors; ++v) store(stored + v * kLanes, sums[v]);
}

}  // namespace anywarp::cpu::ANYWARP_SIMD_BUILD
