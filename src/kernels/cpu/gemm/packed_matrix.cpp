#include "kernels/cpu/gemm/packed_matrix.h"

#include <algorithm>

namespace anywarp::cpu {

int64_t packed_bytes(const PackedMatrix& matrix) { return MatrixLayout(matrix).bytes(); }

void pack_rows(const PackedMatrix& matrix, int64_t first, int64_t count, const void* source) {
  const MatrixLayout layout(matrix);
  const int64_t row_bytes = matrix.cols * size_of(matrix.dtype);
  for (int64_t done = 0; done < count;) {
    const StripLayout::RowPlace place = layout.locate(first + done);
    const auto rows = static_cast<int>(std::min<int64_t>(place.room, count - done));
    store_panel_rows(static_cast<std::byte*>(matrix.data) + place.panel, matrix.dtype, place.row, rows,
                     static_cast<const std::byte*>(source) + done * row_bytes, matrix.cols);
    done += rows;
  }
}

void unpack_row(const PackedMatrix& matrix, int64_t row, float* out) {
  const StripLayout::RowPlace place = MatrixLayout(matrix).locate(row);
  load_panel_row(static_cast<const std::byte*>(matrix.data) + place.panel, matrix.dtype, place.row, out, matrix.cols);
}

}  // namespace anywarp::cpu
