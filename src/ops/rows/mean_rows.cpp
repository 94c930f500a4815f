#include "ops/rows/mean_rows.h"

#include <algorithm>

#include "kernels/cpu/primitives.h"
#include "kernels/shared/encoder.h"
#include "ops/dispatch.h"

namespace anywarp {

void ops::mean_rows(const Tensor& out, const Tensor& x, const Tensor& ranges) {
  for (const Tensor* operand : {&out, &x}) {
    check_float("An operand of mean_rows", *operand, 2);
    check_operand("An operand of mean_rows", *operand, {operand->size(0), out.size(1)}, out);
    check_dtype("An operand of mean_rows", *operand, DType::kFloat32);
  }
  const int64_t rows = out.size(0);
  const int64_t cols = out.size(1);
  check_operand("The list of ranges", ranges, {rows, 2}, out);
  check_dtype("The list of ranges", ranges, DType::kInt32);
  if (out.count() == 0) return;
  if (GpuDevice* gpu = gpu_of(out.device()))
    return gpu->launch(Kernel("rows/mean_rows", kBlockThreads).constant("kCols", cols),
                       {rows, ceil_div(cols, gpu->target().warp_size)},
                       MeanArguments{out.data<float>(), x.data<float>(), ranges.data<int>()});
  const cpu::Primitives& primitives = cpu::primitives_of(cpu_of(out.device()).isa());
  for_pieces(out.device(), rows, x.count() / rows, [&](int64_t first, int64_t count) {
    for (int64_t i = first; i < first + count; ++i) {
      const int32_t* const range = ranges.data<int32_t>() + 2 * i;
      float* const sums = out.data<float>() + i * cols;
      std::fill_n(sums, cols, 0.0F);
      for (int64_t row = range[0]; row < range[1]; ++row)
        primitives.add(sums, sums, x.data<float>() + row * cols, cols);
      primitives.scale(sums, sums, 1 / static_cast<float>(range[1] - range[0]), nullptr, cols);
    }
  });
}

reference::Floats reference::mean_rows(const Floats& x, int64_t cols, std::span<const int32_t> ranges) {
  Floats out;
  for (size_t i = 0; i < ranges.size(); i += 2) {
    for (int64_t col = 0; col < cols; ++col) {
      double sum = 0;
      for (int64_t row = ranges[i]; row < ranges[i + 1]; ++row) sum += x[row * cols + col];
      out.push_back(static_cast<float>(sum / (ranges[i + 1] - ranges[i])));
    }
  }
  return out;
}

}  // namespace anywarp
