// The two layouts that every matmul works on.
//
// A panel holds 16 rows of weights, column after column, so that a vector holds one column of many rows and a matmul
// needs no sum across lanes. bfloat16 interleaves columns in pairs, as vdpbf16ps and AMX want them:
//   float32, float16: [cols][16 rows]          bfloat16: [cols / 2][16 rows][2]
// Panels are multiplied two at a time, which is called a strip.
//
// A tile holds a few tokens' activations, cut into cache lines: [lines][tokens][64 bytes]. It reads as one stream,
// with each token at a fixed offset. The sums of a panel are one line for each token, so sums are a float32 tile too.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/dtype.h"

namespace anywarp::cpu {

constexpr int kLineBytes = 64;
constexpr int kLineFloats = 16;
constexpr int kPanelRows = kLineFloats;
constexpr int kStripPanels = 2;
constexpr int kStripRows = kStripPanels * kPanelRows;
constexpr int kMaxTileTokens = 12;

// A matrix's columns are padded with zeros to whole lines of bfloat16 activations.
constexpr int kColumnAlignment = 32;

int64_t panel_bytes(DType dtype, int64_t cols);

// Stores `rows` rows of row-major `source`, from the panel's row `first` on.
void store_panel_rows(std::byte* panel, DType dtype, int first, int rows, const void* source, int64_t cols);

// Stores the 16 elements of `source` as a column.
void store_panel_column(std::byte* panel, DType dtype, int64_t col, const void* source);

void load_panel_row(const std::byte* panel, DType dtype, int row, float* out, int64_t cols);

}  // namespace anywarp::cpu
