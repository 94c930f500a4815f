#include "ops/gemm/linear_gpu.h"

#include "ops/gemm/unit_matmul.h"
#include "ops/rows/embedding.h"

namespace anywarp::ops {

Product::Operand Product::operand(Workspace& workspace, const Tensor& x) const {
  if (!fusion.norm.gain && x.dtype() == weight.dtype() && weight.stride() == weight.cols()) return {x, {}};
  Operand made{workspace.take(weight.dtype(), {x.size(0), weight.stride()}), {}};
  if (weight.dtype() == DType::kFloat16 && x.dtype() != DType::kFloat16 && !fusion.norm.gain)
    made.scales = workspace.take(DType::kFloat32, {x.size(0)});
  normalize_on_gpu(made.x, x, fusion.norm, made.scales);
  return made;
}

void linear_on_gpu(Workspace& workspace, const Product& product, const Tensor& x) {
  const Plan plan = plan_for(product, x);
  const Tensor& sources = product.grouping.sources;
  if (!sources || is_for_units(plan)) return plan.method->run(workspace, product, x, plan);
  const Tensor gathered =
      workspace.take(activation_dtype(product.gpu, product.weight.dtype()), {sources.size(0), x.size(1)});
  gather_rows(gathered, x, sources);
  plan.method->run(workspace, product, gathered, plan);
}

}  // namespace anywarp::ops
