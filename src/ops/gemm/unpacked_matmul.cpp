// Products that unpack a quantised weight into scratch, and then multiply it as a dense one.
#include <algorithm>

#include "ops/gemm/plan.h"
#include "ops/quant/packed_rows.h"

namespace anywarp::ops {
namespace {

constexpr int64_t kWaveBytes = 256 << 20;  // of experts that are unpacked together

void multiply_in_waves(Workspace& workspace, const Product& product, const Tensor& x) {
  const Matrix& set = product.weight;
  const int64_t wave = wave_size(set.count(), set.rows() * set.cols() * size_of(set.dtype()));
  const Tensor dense = workspace.take(set.dtype(), {wave * set.rows(), set.cols()});
  const Product::Operand operand = product.operand(workspace, x);
  for (int64_t first = 0; first < set.count(); first += wave) {
    const int64_t count = std::min(wave, set.count() - first);
    const Matrix unpacked(dense.rows(0, count * set.rows()), set.gated(), count);
    expand_on_gpu(unpacked.tensor(), set.members(first, count));
    multiply_wave(workspace, product, operand, unpacked, first);
  }
}

void run_unpacked(Workspace& workspace, const Product& product, const Tensor& x, const Plan& /*plan*/) {
  if (product.grouping.kind != kUngrouped) return multiply_in_waves(workspace, product, x);
  const Matrix& weight = product.weight;
  const Tensor dense = workspace.take(weight.dtype(), {weight.rows(), weight.cols()});
  expand_on_gpu(dense, weight);
  linear_on_gpu(workspace,
                {product.gpu, product.out, Matrix(dense, weight.gated()), product.fusion, /*fresh_weight=*/true}, x);
}

}  // namespace

constexpr Method kUnpacked{.name = "unpacked",
                           .serves =
                               [](const Product& product) {
                                 return product.weight.quantized() && product.grouping.kind == kUngrouped &&
                                        product.tokens() > kMaxReplayTokens;
                               },
                           .default_plan = [](const Product&) { return Plan{&kUnpacked}; },
                           .fitted = [](const Product&, Plan plan) { return std::optional(plan); },
                           .run = run_unpacked};

int64_t wave_size(int64_t count, int64_t bytes) {
  return ceil_div(count, ceil_div(count, std::max<int64_t>(1, kWaveBytes / bytes)));
}

void expand_on_gpu(const Tensor& out, const Matrix& weight, const Tensor& ids, const Tensor& last_tokens, float scale) {
  constexpr int kThreads = 128;
  const int64_t chunks = out.count() / kQuantChunk;
  gpu_of(out.device())
      ->launch(
          PackedRows(weight.quant(), weight.cols())
              .described(Kernel("quant/packed_expand", kThreads))
              .shared_memory(kThreads * (kQuantChunk * size_of(out.dtype()) + kVectorBytes))
              .type("Out", out.dtype())
              .flag("kScale", scale != 1),
          {ceil_div(chunks, kThreads)},
          ExpandArguments{out.data(), weight.tensor().data(), ids.data<int>(), last_tokens.data<int>(), chunks, scale});
}

}  // namespace anywarp::ops
