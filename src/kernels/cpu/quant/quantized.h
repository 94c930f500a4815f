// Matmuls with quantised weights. quant_layout.h says how they are stored.
#pragma once

#include <cstdint>

#include "core/quant.h"
#include "kernels/cpu/kernels.h"

namespace anywarp::cpu {

// A logical [rows, cols] matrix. A gated one is [gate; up], each half of rows / 2, and gives activation(gate) * up.
struct QuantMatrix {
  void* data = nullptr;  // 64-byte aligned, packed_bytes() long, zeroed before packing
  QuantType type;
  int64_t rows = 0;
  int64_t cols = 0;  // a multiple of the type's column_unit()
  bool gated = false;
};

int64_t packed_bytes(const QuantMatrix& matrix);

// Stores `rows` from `first_row` on. Threads may pack disjoint rows.
void pack_rows(const QuantMatrix& matrix, int64_t first_row, const QuantRows& rows);

// out: [cols], exactly what dequantize() gives for the row that was packed.
void unpack_row(const QuantMatrix& matrix, int64_t row, float* out);

using QuantLinear = LinearWith<QuantMatrix>;

// Depends on sizes alone, and never shrinks as tokens grow.
int64_t scratch_bytes(const QuantLinear& linear, int threads);

// After the norm, each 32 activations of a token are rounded to the nearest multiple of their largest magnitude / 127.
// The worst outlier then costs about 1.3% of the result; among 256 it would cost 3.6%. FP8 weights meet float32
// activations. A token's result is the same, bit for bit, whatever the other tokens and the number of threads, and is
// not finite if any of its activations is not.
void run(const Runner& runner, const QuantLinear& linear);

}  // namespace anywarp::cpu
