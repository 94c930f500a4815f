#pragma once

#include <algorithm>

#include "core/math.h"
#include "kernels/cpu/gemm/panel.h"

namespace anywarp::cpu {

// A packed matrix holds the first panel of every strip, then the second of every strip, so a run of strips reads as two
// long streams. A strip is 32 consecutive rows or, if gated, 16 rows of the gate and the same 16 of the up half.
struct StripLayout {
  StripLayout(int64_t rows, bool is_gated, int64_t bytes_of_panel)
      : gated(is_gated),
        outputs(gated ? rows / 2 : rows),
        strip_outputs(gated ? kPanelRows : kStripRows),
        strips(ceil_div(outputs, strip_outputs)),
        strip_stride(bytes_of_panel),
        panel_stride(strips * strip_stride) {}

  struct RowPlace {
    int64_t panel;  // bytes into the matrix
    int row;
    int room;  // how many rows of the matrix lie in this panel from this one on
  };

  RowPlace locate(int64_t row) const;
  int64_t bytes() const { return kStripPanels * panel_stride; }

  bool gated;
  int64_t outputs;  // the width of the matmul
  int64_t strip_outputs;
  int64_t strips;
  int64_t strip_stride;  // bytes
  int64_t panel_stride;  // bytes between the panels of a strip
};

inline StripLayout::RowPlace StripLayout::locate(int64_t row) const {
  const int64_t output = row % outputs;
  const int64_t panel = gated ? row / outputs : row / kPanelRows % kStripPanels;
  const auto within = static_cast<int>(output % kPanelRows);
  return {output / strip_outputs * strip_stride + panel * panel_stride, within,
          static_cast<int>(std::min<int64_t>(kPanelRows - within, outputs - output))};
}

struct Range {
  int64_t begin;
  int64_t end;

  int64_t size() const { return end - begin; }
  Range operator+(int64_t offset) const { return {begin + offset, end + offset}; }
};

// One of `parts` nearly equal parts of [0, count), or a run of them.
inline Range part_of(int64_t count, int64_t parts, int64_t part, int64_t run = 1) {
  return {count * part / parts, count * (part + run) / parts};
}

}  // namespace anywarp::cpu
