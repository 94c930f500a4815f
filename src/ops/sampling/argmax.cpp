#include "ops/sampling/argmax.h"

#include <cmath>

#include "ops/dispatch.h"

namespace anywarp {

void ops::argmax(Workspace& workspace, const Tensor& out, const Tensor& x) {
  check_float("The input of argmax", x, 2);
  check_operand("The input of argmax", x, x.shape(), out);
  check_operand("The result of argmax", out, {x.size(0)}, out);
  check_dtype("The result of argmax", out, DType::kInt32);
  const int64_t cols = x.size(1);
  require(cols > 0 && cols < INT32_MAX - kBlockThreads, "argmax cannot take rows of {} elements.", cols);
  if (GpuDevice* gpu = gpu_of(out.device()))
    return gpu->launch(Kernel("sampling/argmax", kBlockThreads).type("Element", x.dtype()), {x.size(0)},
                       ArgmaxArguments{out.data<int>(), x.data(), static_cast<int>(cols)});
  const Workspace::Scope scope(workspace);
  const Tensor wide = widened(workspace, x);
  for_pieces(out.device(), x.size(0), cols, [&](int64_t first, int64_t count) {
    for (int64_t row = first; row < first + count; ++row)
      out.data<int32_t>()[row] =
          static_cast<int32_t>(cpu::argmax(cpu_of(out.device()).isa(), wide.data<float>() + row * cols, cols).index);
  });
}

int32_t reference::argmax(std::span<const float> row) {
  int32_t best = 0;
  for (int32_t i = 0; i < std::ssize(row); ++i) {
    if (row[i] > row[best] || (std::isnan(row[best]) && !std::isnan(row[i]))) best = i;
  }
  return best;
}

}  // namespace anywarp
