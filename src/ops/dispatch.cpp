#include "ops/dispatch.h"

#include <algorithm>

#include "ops/rows/copy.h"

namespace anywarp::ops {

void check_operand(std::string_view name, const Tensor& tensor, const Shape& shape, const Tensor& out) {
  require(tensor && out, "{} is absent.", name);
  require(tensor.shape() == shape, "{} has shape {}, but {} is needed.", name, tensor.shape(), shape);
  require(tensor.contiguous(), "{} is not contiguous. Copy it first.", name);
  require(&tensor.device() == &out.device(), "{} is on {}, but the result is on {}.", name, tensor.device().id(),
          out.device().id());
}

void check_dtype(std::string_view name, const Tensor& tensor, DType dtype) {
  require(tensor.dtype() == dtype, "{} is {}, but {} is needed.", name, tensor.dtype(), dtype);
}

void check_float(std::string_view name, const Tensor& tensor, int rank) {
  require(is_float(tensor.dtype()), "{} is {}, but a float type is needed.", name, tensor.dtype());
  require(tensor.shape().rank() == rank, "{} has shape {}, but {} axes are needed.", name, tensor.shape(), rank);
}

int run_length(int64_t length, int longest, std::initializer_list<const Tensor*> tensors) {
  int run = longest;
  const auto suits = [&](const Tensor* tensor) {
    return !*tensor || tensor->aligned(std::min<int64_t>(kVectorBytes, run * size_of(tensor->dtype())));
  };
  while (run > 1 && (length % run != 0 || !std::all_of(tensors.begin(), tensors.end(), suits))) run /= 2;
  return run;
}

Tensor widened(Workspace& workspace, const Tensor& tensor) {
  if (tensor.dtype() == DType::kFloat32) return tensor;
  Tensor wide = workspace.take(DType::kFloat32, tensor.shape());
  copy(wide, tensor);
  return wide;
}

void with_wide_output(Workspace& workspace, const Tensor& out, bool keep,
                      const std::function<void(const Tensor&)>& fill) {
  const Workspace::Scope scope(workspace);
  if (out.dtype() == DType::kFloat32) return fill(out);
  const Tensor wide = keep ? widened(workspace, out) : workspace.take(DType::kFloat32, out.shape());
  fill(wide);
  copy(out, wide);
}

void for_pieces(Device& device, int64_t total, int64_t item_cost, const std::function<void(int64_t, int64_t)>& task) {
  constexpr int64_t kPieceCost = 16384;
  const int64_t piece = ceil_div(kPieceCost, std::max<int64_t>(item_cost, 1));
  cpu_of(device).parallel_for(ceil_div(total, piece),
                              [&](int64_t index, int) { task(index * piece, std::min(piece, total - index * piece)); });
}

}  // namespace anywarp::ops
