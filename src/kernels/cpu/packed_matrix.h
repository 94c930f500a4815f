#pragma once

#include "core/math.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/panel.h"

namespace anywarp::cpu {

// A packed matrix holds the first panel of every strip, then the second of every strip, so a run of strips reads as two
// long streams. A strip is 32 consecutive rows or, if gated, 16 rows of the gate and the same 16 of the up half.
struct MatrixLayout {
  explicit MatrixLayout(const PackedMatrix& matrix)
      : outputs(matrix.gated ? matrix.rows / 2 : matrix.rows),
        strip_outputs(matrix.gated ? kPanelRows : kStripRows),
        strips(ceil_div(outputs, strip_outputs)),
        padded_cols(round_up(matrix.cols, kColumnAlignment)),
        strip_stride(panel_bytes(matrix.dtype, padded_cols)),
        panel_stride(strips * strip_stride) {}

  int64_t outputs;  // the width of the product
  int64_t strip_outputs;
  int64_t strips;
  int64_t padded_cols;
  int64_t strip_stride;  // bytes
  int64_t panel_stride;  // bytes between the panels of a strip
};

}  // namespace anywarp::cpu
