#pragma once

#include "core/math.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/panel.h"

namespace anywarp::cpu {

// A packed matrix is a run of strips. Those of a gated one pair 16 rows of the gate with the same 16 of the up half.
struct MatrixLayout {
  explicit MatrixLayout(const PackedMatrix& matrix)
      : outputs(matrix.gated ? matrix.rows / 2 : matrix.rows),
        strip_outputs(matrix.gated ? kPanelRows : kStripRows),
        strips(ceil_div(outputs, strip_outputs)),
        padded_cols(round_up(matrix.cols, kColumnAlignment)),
        panel_stride(panel_bytes(matrix.dtype, padded_cols)) {}

  int64_t outputs;  // the width of the product
  int64_t strip_outputs;
  int64_t strips;
  int64_t padded_cols;
  int64_t panel_stride;  // bytes
};

}  // namespace anywarp::cpu
