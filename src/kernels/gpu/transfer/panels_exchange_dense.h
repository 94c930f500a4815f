// Dense rows change places with panels of floats, as kernels/cpu/gemm/panel.h lays them out. Constants: Weight, and
// those of panel_row.h.
#include "kernels/gpu/transfer/panel_row.h"

namespace anywarp {

AW_KERNEL panels_exchange_dense(const PanelExchangeArguments args) {
  constexpr int kTogether = kSame<Weight, bf16> ? 2 : 1;  // columns
  begin_kernel();
  PanelRow own;
  if (!own.find(args)) return;
  for (int col = own.chunk * kChunk; col < smaller((own.chunk + 1) * kChunk, int(kCols)); ++col)
    exchange(item<Weight>(own.row, col),
             item<Weight>(own.panel, (col / kTogether * kPanelRows + own.lane) * kTogether + col % kTogether));
}

}  // namespace anywarp
