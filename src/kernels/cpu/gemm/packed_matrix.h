#pragma once

#include "kernels/cpu/gemm/strips.h"
#include "kernels/cpu/kernels.h"

namespace anywarp::cpu {

struct MatrixLayout : StripLayout {
  explicit MatrixLayout(const PackedMatrix& matrix)
      : StripLayout(matrix.rows, matrix.gated, panel_bytes(matrix.dtype, round_up(matrix.cols, kColumnAlignment))),
        padded_cols(round_up(matrix.cols, kColumnAlignment)) {}

  int64_t padded_cols;
};

}  // namespace anywarp::cpu
