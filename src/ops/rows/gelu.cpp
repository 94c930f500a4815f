#include "ops/rows/gelu.h"

#include <cmath>
#include <numbers>

#include "kernels/cpu/primitives.h"
#include "kernels/shared/encoder.h"
#include "ops/dispatch.h"

namespace anywarp {

void ops::gelu(Workspace& workspace, const Tensor& out, const Tensor& x, const Tensor& bias, Gelu form) {
  for (const Tensor* operand : {&out, &x}) {
    check_float("An operand of gelu", *operand, 2);
    check_operand("An operand of gelu", *operand, x.shape(), out);
  }
  const int64_t cols = x.size(1);
  if (bias) {
    check_operand("The bias of gelu", bias, {cols}, out);
    check_dtype("The bias of gelu", bias, DType::kFloat32);
  }
  if (out.count() == 0) return;
  if (GpuDevice* gpu = gpu_of(out.device())) {
    const int run = run_length(cols, 8, {&out, &x, &bias});
    return gpu->launch(Kernel("rows/gelu", kBlockThreads)
                           .type("Out", out.dtype())
                           .type("In", x.dtype())
                           .constant("kCols", cols)
                           .constant("kRun", run)
                           .flag("kBias", static_cast<bool>(bias))
                           .flag("kTanhForm", form == Gelu::kTanh),
                       {ceil_div(out.count() / run, kBlockThreads)},
                       GeluArguments{out.data(), x.data(), bias.data<float>(), out.count()});
  }
  const auto gelu_row = cpu::primitives_of(cpu_of(out.device()).isa()).gelu;
  with_wide_output(workspace, out, false, [&](const Tensor& result) {
    const Tensor wide = widened(workspace, x);
    for_pieces(out.device(), x.size(0), cols, [&](int64_t first, int64_t count) {
      for (int64_t at = first * cols; at < (first + count) * cols; at += cols)
        gelu_row(result.data<float>() + at, wide.data<float>() + at, bias.data<float>(), cols, form == Gelu::kTanh);
    });
  });
}

reference::Floats reference::gelu(const Floats& x, const Floats& bias, ops::Gelu form) {
  Floats out;
  for (size_t i = 0; i < x.size(); ++i) {
    const double value = double{x[i]} + (bias.empty() ? 0 : bias[i % bias.size()]);
    const double signed_part =
        form == ops::Gelu::kExact
            ? std::erf(value / std::numbers::sqrt2)
            : std::tanh(std::sqrt(2 / std::numbers::pi) * (value + 0.044715 * value * value * value));
    out.push_back(static_cast<float>(value * (1 + signed_part) / 2));
  }
  return out;
}

}  // namespace anywarp
