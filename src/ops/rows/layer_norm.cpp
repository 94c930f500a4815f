#include "ops/rows/layer_norm.h"

#include <algorithm>
#include <cmath>

#include "kernels/cpu/primitives.h"
#include "kernels/shared/encoder.h"
#include "ops/dispatch.h"

namespace anywarp {
namespace ops {
namespace {

void layer_norm_on_gpu(GpuDevice& gpu, const Tensor& out, const Tensor& residual, const Biased& term,
                       const LayerNorm& norm, Residual keep) {
  const int64_t cols = out.size(1);
  const int run = run_length(cols, 4, {&out, &residual, &term.x, &term.bias, &norm.gain, &norm.bias});
  const int64_t threads =
      std::min<int64_t>(kBlockThreads, round_up(ceil_div(cols, int64_t{2} * run), gpu.target().warp_size));
  gpu.launch(Kernel("rows/layer_norm", static_cast<int>(threads))
                 .type("Out", out.dtype())
                 .type("In", term.x.dtype())
                 .constant("kCols", cols)
                 .constant("kRun", run)
                 .flag("kBias", static_cast<bool>(norm.bias))
                 .flag("kResidual", static_cast<bool>(residual))
                 .flag("kInputBias", static_cast<bool>(term.bias))
                 .flag("kKeepNormalized", keep == Residual::kNormalized),
             {out.size(0)},
             LayerNormArguments{out.data(), residual.data<float>(), term.x.data(), term.bias.data<float>(),
                                norm.gain.data<float>(), norm.bias.data<float>(), norm.eps});
}

// `out` and term.x are float32.
void layer_norm_on_cpu(const Tensor& out, const Tensor& residual, const Biased& term, const LayerNorm& norm,
                       Residual keep) {
  const int64_t cols = out.size(1);
  const cpu::Primitives& primitives = cpu::primitives_of(cpu_of(out.device()).isa());
  for_pieces(out.device(), out.size(0), cols, [&](int64_t first, int64_t count) {
    for (int64_t at = first * cols; at < (first + count) * cols; at += cols) {
      float* const result = out.data<float>() + at;
      float* const stream = residual ? residual.data<float>() + at : nullptr;
      const float* const x = term.x.data<float>() + at;
      if (residual) primitives.add(stream, stream, x, cols);
      if (term.bias) primitives.add(stream, stream, term.bias.data<float>(), cols);
      primitives.layer_norm(result, residual ? stream : x, norm.gain.data<float>(), norm.bias.data<float>(), cols,
                            norm.eps);
      if (keep == Residual::kNormalized && stream != result) std::copy_n(result, cols, stream);
    }
  });
}

// The residual may be absent.
void run_layer_norm(Workspace& workspace, const Tensor& out, const Tensor& residual, const Biased& term,
                    const LayerNorm& norm, Residual keep) {
  for (const Tensor* operand : {&out, &term.x}) {
    check_float("An operand of layer_norm", *operand, 2);
    check_operand("An operand of layer_norm", *operand, term.x.shape(), out);
  }
  for (const Tensor* vector : {&norm.gain, &norm.bias, &term.bias}) {
    if (!*vector && vector != &norm.gain) continue;
    check_operand("A gain or bias of layer_norm", *vector, {out.size(1)}, out);
    check_dtype("A gain or bias of layer_norm", *vector, DType::kFloat32);
  }
  if (out.count() == 0) return;
  if (GpuDevice* gpu = gpu_of(out.device())) return layer_norm_on_gpu(*gpu, out, residual, term, norm, keep);
  with_wide_output(workspace, out, false, [&](const Tensor& result) {
    layer_norm_on_cpu(result, residual, {widened(workspace, term.x), term.bias}, norm, keep);
  });
}

}  // namespace

void layer_norm(Workspace& workspace, const Tensor& out, const Tensor& x, const LayerNorm& norm) {
  run_layer_norm(workspace, out, {}, {x}, norm, Residual::kSum);
}

void add_layer_norm(Workspace& workspace, const Tensor& out, const Tensor& residual, const Biased& term,
                    const LayerNorm& norm, Residual keep) {
  check_operand("The residual of layer_norm", residual, out.shape(), out);
  check_dtype("The residual of layer_norm", residual, DType::kFloat32);
  run_layer_norm(workspace, out, residual, term, norm, keep);
}

}  // namespace ops

reference::Floats reference::layer_norm(const Floats& x, const Floats& gain, const Floats& bias, float eps) {
  Floats out;
  const size_t cols = gain.size();
  for (size_t first = 0; first < x.size(); first += cols) {
    double mean = 0;
    double variance = 0;
    for (size_t i = 0; i < cols; ++i) mean += x[first + i] / static_cast<double>(cols);
    for (size_t i = 0; i < cols; ++i) variance += std::pow(x[first + i] - mean, 2) / static_cast<double>(cols);
    for (size_t i = 0; i < cols; ++i)
      out.push_back(static_cast<float>(gain[i] * (x[first + i] - mean) / std::sqrt(variance + eps) +
                                       (bias.empty() ? 0 : bias[i])));
  }
  return out;
}

}  // namespace anywarp
