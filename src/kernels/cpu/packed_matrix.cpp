#include "kernels/cpu/packed_matrix.h"

#include <algorithm>

namespace anywarp::cpu {
namespace {

struct RowPlace {
  std::byte* panel;
  int row;
  int room;  // how many rows of the matrix lie in this panel from this one on
};

RowPlace locate(const PackedMatrix& matrix, int64_t row) {
  const MatrixLayout layout(matrix);
  const int64_t output = row % layout.outputs;
  const int64_t panel = matrix.gated ? row / layout.outputs : row / kPanelRows % kStripPanels;
  const int64_t offset = output / layout.strip_outputs * layout.strip_stride + panel * layout.panel_stride;
  const auto within = static_cast<int>(output % kPanelRows);
  return {static_cast<std::byte*>(matrix.data) + offset, within,
          static_cast<int>(std::min<int64_t>(kPanelRows - within, layout.outputs - output))};
}

}  // namespace

int64_t packed_bytes(const PackedMatrix& matrix) { return kStripPanels * MatrixLayout(matrix).panel_stride; }

void pack_rows(const PackedMatrix& matrix, int64_t first, int64_t count, const void* source) {
  const int64_t row_bytes = matrix.cols * size_of(matrix.dtype);
  for (int64_t done = 0; done < count;) {
    const RowPlace place = locate(matrix, first + done);
    const auto rows = static_cast<int>(std::min<int64_t>(place.room, count - done));
    store_panel_rows(place.panel, matrix.dtype, place.row, rows,
                     static_cast<const std::byte*>(source) + done * row_bytes, matrix.cols);
    done += rows;
  }
}

void unpack_row(const PackedMatrix& matrix, int64_t row, float* out) {
  const RowPlace place = locate(matrix, row);
  load_panel_row(place.panel, matrix.dtype, place.row, out, matrix.cols);
}

}  // namespace anywarp::cpu
