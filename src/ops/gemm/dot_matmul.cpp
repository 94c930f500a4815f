#include "ops/gemm/dot_matmul.h"

#include <algorithm>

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

}  // namespace

bool has_dot_products(const Target& target, const Matrix& weight) {
  return target.features.int8_dot && weight.quantized() && weight.quant().levels != Levels::kFp8;
}

bool runs_on_dot_products(const Product& product) {
  constexpr int64_t kMostBesideOthers = 256;  // with more tokens, BLAS or a block's matrix units repay unpacking first
  const Target& target = product.gpu.target();
  const Matrix& weight = product.weight;
  if (!has_dot_products(target, weight) || target.has_matrix_unit(weight.dtype())) return false;
  if (product.grouping.kind != kUngrouped) return product.grouping.kind == kBySegment;
  return product.tokens() > int64_t{2} * kMostMatvecTokens &&
         (product.tokens() <= kMostBesideOthers || !(target.has_blas(weight.dtype()) || target.features.block_matrix));
}

void multiply_by_dot_products(Workspace& workspace, const Product& product, const Tensor& x) {
  constexpr int64_t kBlockRows = 64;
  constexpr int64_t kStepChunks = 4;
  constexpr int64_t kLeastSplitSteps = 2;
  const Matrix& weight = product.weight;
  const int64_t tokens = product.tokens();
  const int64_t block_tokens = is_small(weight) ? 32 : tokens <= 16 ? 16 : tokens <= 32 ? 32 : 64;
  const bool splits = product.grouping.kind == kUngrouped;

  const Workspace::Scope scope(workspace);
  LinearArguments arguments = product.arguments(product.out, rounded_to_int8(workspace, product, x), {});
  Grid grid{ceil_div(tokens, block_tokens) * ceil_div(weight.outputs(), kBlockRows / product.parts()), 1,
            product.grouping.count};
  if (splits) {  // until the card is full
    const int64_t most_blocks = std::min(2 * product.gpu.target().cores, Workspace::kCounters);
    const int64_t steps = weight.cols() / kQuantChunk / kStepChunks;
    grid.y = std::max<int64_t>(1, std::min(most_blocks / grid.x, steps / kLeastSplitSteps));
    arguments.partials = workspace.take(DType::kFloat32, {most_blocks, block_tokens, kBlockRows}).data<float>();
    arguments.counters = workspace.counters();
  }
  product.gpu.launch(PackedRows(weight.quant(), weight.cols())
                         .described(product.kernel("quant/packed_dot", kBlockThreads))
                         .blocks_per_core(2)
                         .shared_memory((kBlockRows + block_tokens + 8) * kStepChunks * kInt8ChunkBytes)
                         .constant("kBlockTokens", block_tokens)
                         .flag("kSplit", splits),
                     grid, arguments);
}

}  // namespace anywarp::ops
