#include "ops/rows/elementwise.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/dispatch.h"
#include "ops/rows/activation_constants.h"

namespace anywarp {
namespace ops {
namespace {

// With an activation it is activation(a) * b, and without one a + b.
void binary(Workspace& workspace, const Tensor& out, const Tensor& a, const Tensor& b,
            std::optional<Activation> activation) {
  const std::string_view name = activation ? "An operand of a gated activation" : "An operand of add";
  check_float(name, out, out.shape().rank());
  for (const Tensor* operand : {&out, &a, &b}) {
    check_operand(name, *operand, out.shape(), out);
    check_dtype(name, *operand, out.dtype());
  }
  if (GpuDevice* gpu = gpu_of(out.device())) {
    const int run = run_length(out.count(), static_cast<int>(kVectorBytes / size_of(out.dtype())), {&out, &a, &b});
    return gpu->launch(with_activation(Kernel("rows/binary", kBlockThreads), activation.value_or(Activation()))
                           .type("Element", out.dtype())
                           .constant("kRun", run)
                           .flag("kGated", activation.has_value()),
                       {ceil_div(out.count() / run, kBlockThreads)},
                       BinaryArguments{out.data(), a.data(), b.data(), out.count()});
  }
  with_wide_output(workspace, out, false, [&](const Tensor& result) {
    const Tensor left = widened(workspace, a);
    const Tensor right = widened(workspace, b);
    for_pieces(out.device(), out.count(), 1, [&](int64_t first, int64_t count) {
      const Isa isa = cpu_of(out.device()).isa();
      const auto part = [&](const Tensor& tensor) { return tensor.data<float>() + first; };
      if (activation) return cpu::glu(isa, part(result), part(left), part(right), count, *activation);
      cpu::add(isa, part(result), part(left), part(right), count);
    });
  });
}

}  // namespace

void add(Workspace& workspace, const Tensor& out, const Tensor& a, const Tensor& b) {
  binary(workspace, out, a, b, std::nullopt);
}

void glu(Workspace& workspace, const Tensor& out, const Tensor& gate, const Tensor& up, Activation activation) {
  binary(workspace, out, gate, up, activation);
}

void soft_cap(const Tensor& x, float cap) {
  constexpr int64_t kTanhCost = 16;
  check_operand("The operand of soft_cap", x, x.shape(), x);
  check_dtype("The operand of soft_cap", x, DType::kFloat32);
  if (x.count() == 0) return;
  if (GpuDevice* gpu = gpu_of(x.device()))
    return gpu->launch(Kernel("rows/soft_cap", kBlockThreads), {ceil_div(x.count(), kBlockThreads)},
                       SoftCapArguments{x.data<float>(), x.count(), cap});
  for_pieces(x.device(), x.count(), kTanhCost, [&](int64_t first, int64_t count) {
    for (float& value : std::span(x.data<float>() + first, count)) value = cap * std::tanh(value / cap);
  });
}

}  // namespace ops

reference::Floats reference::add(const Floats& a, const Floats& b) {
  Floats out(a.size());
  for (size_t i = 0; i < a.size(); ++i) out[i] = a[i] + b[i];
  return out;
}

reference::Floats reference::glu(const Floats& gate, const Floats& up, Activation activation) {
  const float limit = activation.limit > 0 ? activation.limit : HUGE_VALF;
  const bool shifted = activation.kind == Activation::kShiftedSwiglu;
  Floats out(gate.size());
  for (size_t i = 0; i < gate.size(); ++i) {
    const double x = std::min(gate[i], limit);
    const double passed = activation.kind == Activation::kGeluTanh
                              ? (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2
                              : 1 / (1 + std::exp(shifted ? -1.702 * x : -x));
    out[i] = static_cast<float>(x * passed * (double{std::clamp(up[i], -limit, limit)} + (shifted ? 1 : 0)));
  }
  return out;
}

}  // namespace anywarp
