#include "ops/rows/rms_norm.h"

#include <algorithm>
#include <cmath>

#include "ops/dispatch.h"

namespace anywarp {

namespace ops {
namespace {

void launch_normalize(const Tensor& out, const Tensor& x, const Norm& norm, const Tensor& scales, bool accumulate,
                      const Tensor& factor = {}) {
  GpuDevice& gpu = *gpu_of(out.device());
  const int run = run_length(out.size(1) | x.size(1), 4, {&out, &x, &norm.gain});
  const int64_t threads =
      std::min<int64_t>(kBlockThreads, round_up(ceil_div(out.size(1), int64_t{2} * run), gpu.target().warp_size));
  gpu.launch(Kernel("rows/normalize", static_cast<int>(threads))
                 .type("Out", out.dtype())
                 .type("In", x.dtype())
                 .constant("kCols", x.size(1))
                 .constant("kStride", out.size(1))
                 .constant("kRun", run)
                 .flag("kNorm", static_cast<bool>(norm.gain))
                 .flag("kScale", static_cast<bool>(scales))
                 .flag("kAccumulate", accumulate)
                 .flag("kSumFactor", static_cast<bool>(factor)),
             {x.size(0)},
             NormalizeArguments{out.data(), x.data(), norm.gain.data<float>(), scales.data<float>(), norm.eps,
                                factor.data<float>()});
}

void normalize_rows(Workspace& workspace, const Tensor& out, const Tensor& x, const Norm& norm, bool accumulate,
                    const Tensor& factor = {}) {
  for (const Tensor* operand : {&out, &x}) {
    check_float("An operand of rms_norm", *operand, 2);
    check_operand("An operand of rms_norm", *operand, x.shape(), out);
  }
  const int64_t cols = x.size(1);
  check_operand("The gain of rms_norm", norm.gain, {cols}, out);
  check_dtype("The gain of rms_norm", norm.gain, DType::kFloat32);
  if (factor) check_operand("The factor of add_rms_norm", factor, {1}, out);
  if (out.count() == 0) return;
  if (out.device().is_gpu()) return launch_normalize(out, x, norm, {}, accumulate, factor);
  const auto normalize_row = accumulate ? cpu::add_rms_norm : cpu::rms_norm;
  with_wide_output(workspace, out, accumulate, [&](const Tensor& result) {
    const Tensor wide = widened(workspace, x);
    for_pieces(out.device(), x.size(0), cols, [&](int64_t first, int64_t count) {
      for (int64_t row = first; row < first + count; ++row)
        normalize_row(cpu_of(out.device()).isa(), result.data<float>() + row * cols, wide.data<float>() + row * cols,
                      norm.gain.data<float>(), cols, norm.eps);
      if (!factor) return;
      const float by = *factor.data<float>();
      for (float& sum : std::span(result.data<float>() + first * cols, count * cols)) sum *= by;
    });
  });
}

}  // namespace

void normalize_on_gpu(const Tensor& out, const Tensor& x, const Norm& norm, const Tensor& scales) {
  launch_normalize(out, x, norm, scales, /*accumulate=*/false);
}

void rms_norm(Workspace& workspace, const Tensor& out, const Tensor& x, const Norm& norm) {
  normalize_rows(workspace, out, x, norm, /*accumulate=*/false);
}

void add_rms_norm(Workspace& workspace, const Tensor& residual, const Tensor& x, const Norm& norm,
                  const Tensor& factor) {
  normalize_rows(workspace, residual, x, norm, /*accumulate=*/true, factor);
}

}  // namespace ops

reference::Floats reference::rms_norm(const Floats& x, const Floats& gain, float eps) {
  Floats out(x.size());
  const size_t cols = gain.size();
  for (size_t first = 0; first < x.size(); first += cols) {
    double squares = 0;
    for (size_t i = 0; i < cols; ++i) squares += double{x[first + i]} * x[first + i];
    const double rms = std::sqrt(squares / static_cast<double>(cols) + eps);
    for (size_t i = 0; i < cols; ++i) out[first + i] = static_cast<float>(gain[i] * (x[first + i] / rms));
  }
  return out;
}

}  // namespace anywarp
