#include "ops/gemm/linear_gpu.h"

#include <algorithm>

#include "ops/gemm/unit_matmul.h"

namespace anywarp::ops {
namespace {

// BLAS writes its result to scratch for the epilogue, about this many bytes at a time.
constexpr int64_t kSlabBytes = 80 << 20;

void matvec(const Product& product, const Tensor& x) {
  const Matrix& weight = product.weight;
  const int64_t vectors = weight.stride() * size_of(weight.dtype()) / kVectorBytes;
  // The fewest steps over a row that a block allows, and then the fewest threads that cover it.
  const int64_t steps = ceil_div(vectors, kBlockThreads);
  const int64_t threads = round_up(ceil_div(vectors, steps), product.gpu.target().warp_size);
  const int64_t rows = steps == 1 ? 8 : 4;
  const int64_t ahead = std::min<int64_t>(steps, 3);
  const int64_t outputs = rows / product.parts();
  const int64_t registers = 24 + ahead * (4 * rows + 8);  // per thread: weights and gains in flight, and the rest
  product.launch(product.kernel("gemm/matvec", static_cast<int>(threads))
                     .blocks_per_core(static_cast<int>(std::min<int64_t>(16, kCoreRegisters / threads / registers)))
                     .type("Weight", weight.dtype())
                     .type("In", x.dtype())
                     .constant("kCols", weight.cols())
                     .constant("kStride", weight.stride())
                     .flag("kNorm", static_cast<bool>(product.fusion.norm.gain))
                     .constant("kBlockOutputs", outputs)
                     .constant("kAhead", ahead)
                     .flag("kFreshWeight", product.fresh_weight),
                 {ceil_div(weight.outputs(), outputs)}, x);
}

struct Tiling {
  int tokens;
  int rows;
  int depth_bytes;
  int stages;
  int token_warps;
  int warps;
  bool splits = false;  // split-K, for when there would be too few blocks to fill the card

  int64_t shared_bytes() const { return int64_t{stages} * (tokens + rows) * (depth_bytes + kVectorBytes); }
  int64_t blocks(const Product& product) const {
    return ceil_div(product.tokens(), tokens) * ceil_div(product.weight.outputs(), rows / product.parts());
  }
};

Tiling choose_tiling(const Product& product) {
  const Target& target = product.gpu.target();
  // Large tiles reuse what they load the most; small ones keep every core reading when there are few tokens.
  Tiling tiling{.tokens = 128, .rows = 128, .depth_bytes = 128, .stages = 3, .token_warps = 2, .warps = 4};
  if (!target.has_matrix_unit(product.weight.dtype())) tiling.rows = 64;
  if (product.tokens() <= kMaxReplayTokens || 2 * tiling.blocks(product) * product.grouping.count < target.cores)
    tiling = {.tokens = 32,
              .rows = 64,
              .depth_bytes = 256,
              .stages = 4,
              .token_warps = 2,
              .warps = 4,
              .splits = product.grouping.kind == kUngrouped};
  if (!target.features.async_copy) {
    tiling.stages = 1;
    if (target.warp_size == 32) tiling.depth_bytes /= 2;  // the next step waits in the registers of fewer threads
  }
  while (tiling.shared_bytes() > preferred_shared_bytes(target) && tiling.depth_bytes > 64) tiling.depth_bytes /= 2;
  while (tiling.shared_bytes() > target.dynamic_shared_bytes() && tiling.tokens > 32) tiling.tokens /= 2;
  return tiling;
}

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

void blas(Workspace& workspace, const Product& product, const Tensor& operand, const Tensor& scales) {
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

Product::Operand Product::operand(Workspace& workspace, const Tensor& x) const {
  if (!fusion.norm.gain && x.dtype() == weight.dtype() && weight.stride() == weight.cols()) return {x, {}};
  Operand made{workspace.take(weight.dtype(), {x.size(0), weight.stride()}), {}};
  if (weight.dtype() == DType::kFloat16 && x.dtype() != DType::kFloat16 && !fusion.norm.gain)
    made.scales = workspace.take(DType::kFloat32, {x.size(0)});
  normalize_on_gpu(made.x, x, fusion.norm, made.scales);
  return made;
}

void matmul_on_gpu(Workspace& workspace, const Product& product, const Product::Operand& operand) {
  constexpr int64_t kLeastSplitSteps = 3;
  const Target& target = product.gpu.target();
  const DType dtype = product.weight.dtype();
  const Tiling tiling = choose_tiling(product);
  const int64_t depth = tiling.depth_bytes / size_of(dtype);
  Grid grid{tiling.blocks(product), 1, product.grouping.count};
  LinearArguments arguments = product.arguments(product.out, operand.x, operand.scales);
  const Workspace::Scope scope(workspace);
  if (tiling.splits) {
    const int64_t most_blocks = std::min(2 * target.cores, Workspace::kCounters);
    grid.y = std::max<int64_t>(1, std::min(most_blocks / grid.x, product.weight.stride() / depth / kLeastSplitSteps));
    arguments.partials = workspace.take(DType::kFloat32, {most_blocks, tiling.tokens, tiling.rows}).data<float>();
    arguments.counters = workspace.counters();
  }
  product.gpu.launch(product.kernel("gemm/matmul", tiling.warps * target.warp_size)
                         .matrix_unit(target.has_matrix_unit(dtype))
                         .shared_memory(tiling.shared_bytes())
                         .blocks_per_core(2)
                         .type("Weight", dtype)
                         .constant("kStride", product.weight.stride())
                         .flag("kScale", static_cast<bool>(operand.scales))
                         .constant("kBlockTokens", tiling.tokens)
                         .constant("kBlockRows", tiling.rows)
                         .constant("kDepth", depth)
                         .constant("kStages", tiling.stages)
                         .constant("kTokenWarps", tiling.token_warps)
                         .flag("kSplit", tiling.splits)
                         .flag("kFreshWeight", product.fresh_weight),
                     grid, arguments);
}

void dense_linear_on_gpu(Workspace& workspace, const Product& product, const Tensor& x) {
  if (product.tokens() == 1) return matvec(product, x);
  const Product::Operand operand = product.operand(workspace, x);
  if (runs_on_units(product)) return multiply_on_units(workspace, product, operand, plan_units(product));
  if (product.grouping.kind == kUngrouped && x.size(0) > kMaxReplayTokens &&
      product.gpu.target().has_blas(product.weight.dtype()))
    return blas(workspace, product, operand.x, operand.scales);
  matmul_on_gpu(workspace, product, operand);
}

}  // namespace anywarp::ops
