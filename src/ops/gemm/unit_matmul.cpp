#include "ops/gemm/unit_matmul.h"

#include <algorithm>

#include "ops/quant/packed_rows.h"

namespace anywarp::ops {
namespace {

constexpr int64_t kMostSplitTokens = 256;  // with more, there are tiles enough to fill the card evenly
constexpr int64_t kMostBesideBlas = 192;   // with more, the vendor's BLAS repays unpacking the weight first
constexpr int kMostTokenTiles = 4;         // the sums of more would spill

// As few blocks of tokens as can be, and of equal size.
int token_tiles_for(int64_t tokens) {
  const int64_t tiles = ceil_div(tokens, 16);
  return static_cast<int>(tokens > kMostSplitTokens ? kMostTokenTiles
                                                    : ceil_div(tiles, ceil_div(tiles, kMostTokenTiles)));
}

}  // namespace

bool runs_on_units(const Product& product) {
  const Target& target = product.gpu.target();
  const Matrix& weight = product.weight;
  const int64_t tokens = product.tokens();
  const int kind = product.grouping.kind;
  if (!target.has_matrix_unit(weight.dtype()) || kind == kByPair) return false;
  if (!weight.quantized()) return tokens > 1 && tokens <= kMaxReplayTokens && kind != kByHead;
  return tokens > kMostMatvecTokens &&
         (tokens <= kMostBesideBlas || kind != kUngrouped || !target.has_blas(weight.dtype()));
}

UnitPlan plan_units(const Product& product) {
  constexpr int64_t kWideRows = 16384;
  constexpr int kCoreThreads = 512;  // more would leave each too few registers
  const Target& target = product.gpu.target();
  const Matrix& weight = product.weight;
  const auto tokens = product.tokens();
  const bool grouped = product.grouping.kind != kUngrouped;
  const bool overlaps = target.features.async_copy;

  UnitPlan plan{
      .token_tiles = token_tiles_for(tokens), .depth = weight.quantized() ? 128 : 64, .stages = overlaps ? 3 : 2};
  if (is_small(weight)) {
    plan.token_tiles = 2;
    plan.weight_registers = 48;
    return plan;
  }
  if (weight.quantized() && (plan.token_tiles > 2 || grouped)) plan.weight_registers = 72;
  if (grouped && plan.token_tiles == 1) plan.blocks_per_core = 3;

  // A narrow weight has few tiles. With half the rows in each, fewer blocks share one.
  const UnitPlan narrow{.token_tiles = plan.token_tiles,
                        .row_tiles = 1,
                        .depth = 2 * plan.depth,
                        .stages = overlaps && !weight.quantized() ? 3 : 2,
                        .weight_registers = weight.quantized() ? 48 : 64,
                        .blocks_per_core = 3};
  if (!grouped && !weight.gated() && weight.rows() < kWideRows && tokens <= (weight.quantized() ? 64 : 32) &&
      overlaps && narrow.blocks_per_core * narrow.shared_bytes() <= target.shared_bytes)
    plan = narrow;

  plan.blocks_per_core = std::min(plan.blocks_per_core, kCoreThreads / (plan.warps * target.warp_size));
  if (!grouped && tokens <= kMostSplitTokens) plan.blocks = int64_t{plan.blocks_per_core} * target.cores;
  return plan;
}

void multiply_on_units(Workspace& workspace, const Product& product, const Product::Operand& operand,
                       const UnitPlan& plan) {
  const Matrix& weight = product.weight;
  const auto tiled = [&](std::string_view file) {
    return product.kernel(file, plan.warps * product.gpu.target().warp_size)
        .matrix_unit(true)
        .constant("kStride", weight.stride())
        .flag("kScale", static_cast<bool>(operand.scales))
        .constant("kRowTiles", plan.row_tiles)
        .constant("kTokenTiles", plan.token_tiles)
        .constant("kDepth", plan.depth);
  };
  Kernel kernel = weight.quantized() ? PackedRows(weight.quant(), weight.cols()).described(tiled("quant/packed_matmul"))
                                     : tiled("gemm/dense_matmul");
  kernel.blocks_per_core(plan.blocks_per_core)
      .shared_memory(plan.shared_bytes())
      .type("Element", weight.dtype())
      .constant("kStages", plan.stages)
      .constant("kWeightRegisters", plan.weight_registers)
      .flag("kSplit", plan.blocks > 0)
      .flag("kFreshWeight", product.fresh_weight);

  LinearArguments arguments = product.arguments(product.out, operand.x, operand.scales);
  const int64_t tiles =
      ceil_div(product.tokens(), plan.tokens()) * ceil_div(weight.outputs(), plan.rows() / product.parts());
  if (plan.blocks == 0) return product.gpu.launch(kernel, {tiles, 1, product.grouping.count}, arguments);

  const Workspace::Scope scope(workspace);
  const int64_t steps = tiles * ceil_div(weight.stride(), plan.depth);
  arguments.block_steps = static_cast<int>(ceil_div(steps, plan.blocks));
  arguments.partials = workspace.take(DType::kFloat32, {2 * plan.blocks, plan.tokens(), plan.rows()}).data<float>();
  product.gpu.launch(kernel, {ceil_div(steps, arguments.block_steps)}, arguments);
  product.gpu.launch(tiled("gemm/unit_fixup"), {tiles, plan.token_tiles}, arguments);
}

}  // namespace anywarp::ops
