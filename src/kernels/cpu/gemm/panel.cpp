#include "kernels/cpu/gemm/panel.h"

#include <algorithm>
#include <cstring>

namespace anywarp::cpu {
namespace {

int64_t element_index(DType dtype, int row, int64_t col) {
  return dtype == DType::kBFloat16 ? (col / 2 * kPanelRows + row) * 2 + col % 2 : col * kPanelRows + row;
}

template <int kBytes>
void scatter(std::byte* to, int64_t stride, const std::byte* from, int64_t count) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * stride, from + i * kBytes, kBytes);
}

}  // namespace

int64_t panel_bytes(DType dtype, int64_t cols) { return cols * kPanelRows * size_of(dtype); }

void store_panel_rows(std::byte* panel, DType dtype, int first, int rows, const void* source, int64_t cols) {
  constexpr int64_t kBlockCols = 256;  // the lines being filled stay in the L1 cache
  const int64_t width = size_of(dtype);
  for (int64_t col = 0; col < cols; col += kBlockCols) {
    const int64_t count = std::min(kBlockCols, cols - col);
    for (int row = 0; row < rows; ++row) {
      std::byte* to = panel + element_index(dtype, first + row, col) * width;
      const std::byte* from = static_cast<const std::byte*>(source) + (row * cols + col) * width;
      if (dtype == DType::kFloat16) {
        scatter<2>(to, kLineBytes / 2, from, count);
      } else {
        const int64_t words = count * width / 4;
        scatter<4>(to, kLineBytes, from, words);
        if (words * 4 < count * width) std::memcpy(to + words * kLineBytes, from + words * 4, 2);
      }
    }
  }
}

void store_panel_column(std::byte* panel, DType dtype, int64_t col, const void* source) {
  std::byte* to = panel + element_index(dtype, 0, col) * size_of(dtype);
  if (dtype == DType::kBFloat16) {
    scatter<2>(to, 4, static_cast<const std::byte*>(source), kPanelRows);
  } else {
    std::memcpy(to, source, kPanelRows * size_of(dtype));
  }
}

void load_panel_row(const std::byte* panel, DType dtype, int row, float* out, int64_t cols) {
  for (int64_t col = 0; col < cols; ++col) out[col] = load_float(panel, dtype, element_index(dtype, row, col));
}

}  // namespace anywarp::cpu
