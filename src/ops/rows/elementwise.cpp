#include "ops/rows/elementwise.h"

#include <cmath>

#include "ops/dispatch.h"

namespace anywarp {
namespace ops {
namespace {

void binary(Workspace& workspace, const Tensor& out, const Tensor& a, const Tensor& b, bool is_swiglu) {
  const std::string_view name = is_swiglu ? "An operand of swiglu" : "An operand of add";
  check_float(name, out, out.shape().rank());
  for (const Tensor* operand : {&out, &a, &b}) {
    check_operand(name, *operand, out.shape(), out);
    check_dtype(name, *operand, out.dtype());
  }
  if (GpuDevice* gpu = gpu_of(out.device())) {
    const int run = run_length(out.count(), static_cast<int>(kVectorBytes / size_of(out.dtype())), {&out, &a, &b});
    return gpu->launch(Kernel("rows/binary", kBlockThreads)
                           .type("Element", out.dtype())
                           .constant("kRun", run)
                           .flag("kSwiglu", is_swiglu),
                       {ceil_div(out.count() / run, kBlockThreads)},
                       BinaryArguments{out.data(), a.data(), b.data(), out.count()});
  }
  with_wide_output(workspace, out, false, [&](const Tensor& result) {
    const Tensor left = widened(workspace, a);
    const Tensor right = widened(workspace, b);
    for_pieces(out.device(), out.count(), 1, [&](int64_t first, int64_t count) {
      (is_swiglu ? cpu::swiglu : cpu::add)(cpu_of(out.device()).isa(), result.data<float>() + first,
                                           left.data<float>() + first, right.data<float>() + first, count);
    });
  });
}

}  // namespace

void add(Workspace& workspace, const Tensor& out, const Tensor& a, const Tensor& b) {
  binary(workspace, out, a, b, false);
}

void swiglu(Workspace& workspace, const Tensor& out, const Tensor& gate, const Tensor& up) {
  binary(workspace, out, gate, up, true);
}

}  // namespace ops

reference::Floats reference::add(const Floats& a, const Floats& b) {
  Floats out(a.size());
  for (size_t i = 0; i < a.size(); ++i) out[i] = a[i] + b[i];
  return out;
}

reference::Floats reference::swiglu(const Floats& gate, const Floats& up) {
  Floats out(gate.size());
  for (size_t i = 0; i < gate.size(); ++i)
    out[i] = static_cast<float>(gate[i] / (1 + std::exp(-double{gate[i]})) * up[i]);
  return out;
}

}  // namespace anywarp
