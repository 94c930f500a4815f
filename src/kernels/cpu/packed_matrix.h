#pragma once

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/strips.h"

namespace anywarp::cpu {

struct MatrixLayout : StripLayout {
  explicit MatrixLayout(const PackedMatrix& matrix)
      : StripLayout(matrix.rows, matrix.gated, panel_bytes(matrix.dtype, round_up(matrix.cols, kColumnAlignment))),
        padded_cols(round_up(matrix.cols, kColumnAlignment)) {}

  int64_t padded_cols;
};

}  // namespace anywarp::cpu
