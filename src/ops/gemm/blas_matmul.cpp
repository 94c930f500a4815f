// Products by the vendor's BLAS.
#include <algorithm>

#include "ops/gemm/plan.h"

namespace anywarp::ops {
namespace {

// BLAS writes its result to scratch for the epilogue, about this many bytes at a time.
constexpr int64_t kSlabBytes = 80 << 20;

void multiply_by_blas(const Product& product, const Tensor& result, const Tensor& operand, bool accumulate) {
  product.gpu.multiply({.out = result.data(),
                        .x = operand.data(),
                        .weight = product.weight.tensor().data(),
                        .out_dtype = result.dtype(),
                        .dtype = operand.dtype(),
                        .tokens = static_cast<int>(operand.size(0)),
                        .rows = static_cast<int>(product.weight.rows()),
                        .stride = static_cast<int>(product.weight.stride()),
                        .accumulate = accumulate});
}

void run_blas(Workspace& workspace, const Product& product, const Tensor& x, const Plan& /*plan*/) {
  const auto [operand, scales] = product.operand(workspace, x);
  const Tensor& out = product.out;
  const Matrix& weight = product.weight;
  const bool writes_out = out.dtype() == DType::kFloat32 || out.dtype() == weight.dtype();
  if (writes_out && !weight.gated() && !product.fusion.bias && !scales)
    return multiply_by_blas(product, out, operand, product.fusion.accumulate);

  // BLAS may round its result to bfloat16 if the final result is bfloat16 anyway.
  const DType bare_dtype = writes_out && out.dtype() == DType::kBFloat16 ? out.dtype() : DType::kFloat32;
  const int64_t tokens = out.size(0);
  const int64_t slab =
      std::min(tokens, std::max<int64_t>(1, kSlabBytes / size_of(bare_dtype) / weight.rows() / 512) * 512);
  const Tensor bare = workspace.take(bare_dtype, {slab, weight.rows()});
  const int run = run_length(weight.outputs(), static_cast<int>(kVectorBytes / size_of(bare_dtype)), {});
  const Kernel finish = product.kernel("gemm/linear_finish", kBlockThreads)
                            .type("Product", bare_dtype)
                            .constant("kRun", run)
                            .flag("kScale", static_cast<bool>(scales));
  for (int64_t first = 0; first < tokens; first += slab) {
    const int64_t count = std::min(slab, tokens - first);
    multiply_by_blas(product, bare.rows(0, count), operand.rows(first, count), false);
    product.gpu.launch(
        finish, {ceil_div(count * weight.outputs() / run, kBlockThreads)},
        product.arguments(out.rows(first, count), bare.rows(0, count), scales ? scales.rows(first, count) : scales));
  }
}

}  // namespace

constexpr Method kBlas{.name = "blas",
                       .serves =
                           [](const Product& product) {
                             return !product.weight.quantized() && product.grouping.kind == kUngrouped &&
                                    product.tokens() > kMaxReplayTokens &&
                                    product.gpu.target().has_blas(product.weight.dtype());
                           },
                       .default_plan = [](const Product&) { return Plan{&kBlas}; },
                       .fitted = [](const Product&, Plan plan) { return std::optional(plan); },
                       .run = run_blas};

}  // namespace anywarp::ops
