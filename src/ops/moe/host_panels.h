#pragma once

#include "kernels/cpu/gemm/packed_matrix.h"
#include "kernels/cpu/quant/quant_layout.h"
#include "ops/gemm/matrix.h"
#include "ops/quant/packed_rows.h"

namespace anywarp::ops {

// A kernel that reads a copy of the CPU's panels on a card, with the constants of their layout. A block takes
// kBlockCols columns of one panel.
struct PanelKernel {
  static constexpr int kThreads = 128;
  static constexpr int64_t kBlockCols = kThreads / cpu::kPanelRows * kQuantChunk;

  PanelKernel(std::string_view name, const Matrix& on_host)
      : kernel(Kernel(name, kThreads).flag("kGated", on_host.gated())) {
    cpu::StripLayout layout = cpu::MatrixLayout(on_host.panels());
    if (on_host.quantized()) {
      const cpu::SpanLayout span = cpu::span_layout(on_host.quant());
      layout = {on_host.rows(), on_host.gated(), cpu::panel_bytes(span, on_host.cols())};
      kernel = PackedRows(on_host.quant(), on_host.cols()).described(kernel);
      kernel.constant("kSpanBytes", span.bytes)
          .constant("kSpanMinsAt", span.mins_at)
          .constant("kSpanSubsAt", span.sub_scales_at)
          .constant("kSpanCodesAt", span.codes_at);
    }
    panels = cpu::kStripPanels * layout.strips;
    panel_bytes = static_cast<int>(layout.strip_stride);
  }

  Kernel kernel;
  int64_t panels;  // of one member
  int panel_bytes;
};

}  // namespace anywarp::ops
