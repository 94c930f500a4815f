#include "ops/linear.h"

#include "ops/dispatch.h"
#include "ops/linear_gpu.h"

namespace anywarp {

void ops::linear(Workspace& workspace, const Tensor& out, const Tensor& x, const Matrix& weight, const Fusion& fusion) {
  check_float("The input of linear", x, 2);
  check_float("The result of linear", out, 2);
  const int64_t tokens = x.size(0);
  check_operand("The input of linear", x, {tokens, weight.cols()}, out);
  check_operand("The result of linear", out, {tokens, weight.outputs()}, weight.tensor());
  for (const auto& [vector, length] : {std::pair{&fusion.norm.gain, weight.cols()}, {&fusion.bias, weight.rows()}}) {
    if (!*vector) continue;
    check_operand("A gain or bias of linear", *vector, {length}, out);
    check_dtype("A gain or bias of linear", *vector, DType::kFloat32);
  }
  if (tokens == 0) return;
  if (out.device().is_gpu()) return linear_on_gpu(workspace, out, x, weight, fusion);

  CpuDevice& device = cpu_of(out.device());
  with_wide_output(workspace, out, fusion.accumulate, [&](const Tensor& result) {
    const cpu::Linear product{.out = result.data<float>(),
                              .x = widened(workspace, x).data<float>(),
                              .tokens = tokens,
                              .weight = weight.panels(),
                              .bias = fusion.bias.data<float>(),
                              .gain = fusion.norm.gain.data<float>(),
                              .eps = fusion.norm.eps,
                              .accumulate = fusion.accumulate};
    std::byte* scratch = workspace.take_bytes(cpu::scratch_bytes(product, device.pool().size()));
    if (!device.rehearsing()) cpu::run({device.isa(), device.pool(), scratch}, product);
  });
}

DType ops::activation_dtype(const Device& device, DType dtype) {
  return device.is_gpu() && dtype == DType::kBFloat16 ? dtype : DType::kFloat32;
}

reference::Floats reference::linear(const Floats& x, const Floats& weight, int64_t cols, const Floats& bias) {
  Floats out;
  for (int64_t token = 0; token < std::ssize(x) / cols; ++token) {
    for (int64_t row = 0; row < std::ssize(weight) / cols; ++row) {
      double sum = bias.empty() ? 0 : bias[row];
      for (int64_t k = 0; k < cols; ++k) sum += double{x[token * cols + k]} * weight[row * cols + k];
      out.push_back(static_cast<float>(sum));
    }
  }
  return out;
}

}  // namespace anywarp
