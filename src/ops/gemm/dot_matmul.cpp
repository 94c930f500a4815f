#include "ops/gemm/dot_matmul.h"

#include "ops/gemm/plan.h"
#include "ops/quant/packed_rows.h"

namespace anywarp::ops {
namespace {

constexpr int64_t kInt8ChunkBytes = 48;  // 32 codes and their summary

// x as the Int8Rows of kernels/gpu/quant/int8_row.h.
Tensor rounded_to_int8(Workspace& workspace, const Product& product, const Tensor& x) {
  const int64_t cols = product.weight.cols();
  const Norm& norm = product.fusion.norm;
  Tensor rounded = workspace.take(DType::kInt8, {x.size(0), cols / kQuantChunk * kInt8ChunkBytes});
  product.gpu.launch(
      Kernel("quant/round_to_int8", kBlockThreads / 2)
          .type("In", x.dtype())
          .constant("kCols", cols)
          .flag("kNorm", static_cast<bool>(norm.gain)),
      {x.size(0)},
      NormalizeArguments{.out = rounded.data(), .x = x.data(), .gain = norm.gain.data<float>(), .eps = norm.eps});
  return rounded;
}

// A plan has the `tokens` and `rows` of a block.
Plan default_dots(const Product& product) {
  const int64_t tokens = product.tokens();
  return {.method = &kDots,
          .tokens = is_small(product.weight) ? 32
                    : tokens <= 16           ? 16
                    : tokens <= 32           ? 32
                                             : 64,
          .rows = 64,
          .blocks_per_core = 2,
          .splits = product.grouping.kind == kUngrouped ? 1 : 0};
}

void run_dots(Workspace& workspace, const Product& product, const Tensor& x, const Plan& plan) {
  constexpr int64_t kStepChunks = 4;
  constexpr int64_t kLeastSplitSteps = 2;
  const Matrix& weight = product.weight;
  const Workspace::Scope scope(workspace);
  LinearArguments arguments = product.arguments(product.out, rounded_to_int8(workspace, product, x), {});
  Grid grid{ceil_div(product.tokens(), plan.tokens) * ceil_div(weight.outputs(), plan.rows / product.parts()), 1,
            product.grouping.count};
  const int64_t steps = weight.cols() / kQuantChunk / kStepChunks;
  if (plan.splits != 0) grid.y = split_columns(workspace, product, plan, grid.x, steps / kLeastSplitSteps, arguments);
  product.gpu.launch(PackedRows(weight.quant(), weight.cols())
                         .described(product.kernel("quant/packed_dot", kBlockThreads))
                         .blocks_per_core(plan.blocks_per_core)
                         .shared_memory((plan.rows + plan.tokens + 8) * kStepChunks * kInt8ChunkBytes)
                         .constant("kBlockTokens", plan.tokens)
                         .flag("kSplit", plan.splits != 0),
                     grid, arguments);
}

const Knob kDotKnobs[] = {{&Plan::tokens, {16, 32, 64}}, {&Plan::blocks_per_core, {1, 2, 3}}};

}  // namespace

constexpr Method kDots{.name = "dots",
                       .serves =
                           [](const Product& product) {
                             const Target& target = product.gpu.target();
                             return has_dot_products(target, product.weight) &&
                                    !target.has_matrix_unit(product.weight.dtype()) && product.tokens() > 1;
                           },
                       .default_plan = default_dots,
                       .fitted = [](const Product&, Plan plan) { return std::optional(plan); },
                       .run = run_dots,
                       .knobs = kDotKnobs};

bool has_dot_products(const Target& target, const Matrix& weight) {
  return target.features.int8_dot && weight.quantized() && weight.quant().levels != Levels::kFp8;
}

}  // namespace anywarp::ops
