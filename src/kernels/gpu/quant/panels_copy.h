// Panels of floats, as kernels/cpu/gemm/panel.h lays them out, become dense rows. Constants: those of panels.h.
#include "kernels/gpu/quant/panels.h"

namespace anywarp {

AW_KERNEL panels_copy(const PanelArguments args) {
  constexpr int kTogether = kSame<Out, bf16> ? 2 : 1;  // columns
  begin_kernel();
  const Out* first = reinterpret_cast<const Out*>(own_panel(args)) + panel_chunk() * kThreadCols * kPanelRows +
                     panel_row() * kTogether;
  write_panel(args,
              [=](int col) { return to_float(first[col / kTogether * kTogether * kPanelRows + col % kTogether]); });
}

}  // namespace anywarp
