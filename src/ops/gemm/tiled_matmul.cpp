// How kernels/gpu/gemm/matmul.h is launched. A plan has the `tokens`, `rows` and `threads` of a block, and the bytes of
// a row in a step as its `depth`.
#include "ops/gemm/plan.h"

namespace anywarp::ops {
namespace {

constexpr int kTokenWarps = 2;

int64_t tiled_shared_bytes(const Plan& plan) {
  return int64_t{plan.stages} * (plan.tokens + plan.rows) * (plan.depth + kVectorBytes);
}

int64_t tile_count(const Product& product, const Plan& plan) {
  return ceil_div(product.tokens(), plan.tokens) * ceil_div(product.weight.outputs(), plan.rows / product.parts());
}

Plan default_tiles(const Product& product) {
  const Target& target = product.gpu.target();
  // Large tiles reuse what they load the most; small ones keep every core reading when there are few tokens.
  Plan plan{.method = &kTiles,
            .tokens = 128,
            .rows = target.has_matrix_unit(product.weight.dtype()) ? 128 : 64,
            .threads = 4 * target.warp_size,
            .depth = 128,
            .stages = 3,
            .blocks_per_core = 2};
  if (product.tokens() <= kMaxReplayTokens || 2 * tile_count(product, plan) * product.grouping.count < target.cores) {
    plan.tokens = 32;
    plan.rows = 64;
    plan.depth = 256;
    plan.stages = 4;
    plan.splits = product.grouping.kind == kUngrouped ? 1 : 0;
  }
  // Copies through registers cost as much as the product, unless a tile is large and they have a stage of their own.
  const Plan large{&kTiles, 128, 256, kBlockThreads, 128, /*stages=*/2, 0, /*blocks_per_core=*/1};
  if (!target.features.async_copy && plan.rows == 128 && tile_count(product, large) >= target.cores &&
      tiled_shared_bytes(large) <= preferred_shared_bytes(target))
    return large;
  if (!target.features.async_copy) {
    plan.stages = 1;
    if (target.warp_size == 32) plan.depth /= 2;  // the next step waits in the registers of fewer threads
  }
  while (tiled_shared_bytes(plan) > preferred_shared_bytes(target) && plan.depth > 64) plan.depth /= 2;
  while (tiled_shared_bytes(plan) > target.dynamic_shared_bytes() && plan.tokens > 32) plan.tokens /= 2;
  return plan;
}

std::optional<Plan> fitted_tiles(const Product& product, Plan plan) {
  constexpr int kMostSums = 128;  // of a thread
  const Target& target = product.gpu.target();
  const int row_warps = plan.threads / target.warp_size / kTokenWarps;
  plan.stages = target.features.async_copy ? std::max(plan.stages, 2) : std::min(plan.stages, 2);
  if (product.grouping.kind != kUngrouped) plan.splits = 0;
  if (plan.rows < row_warps * 16 * product.parts() || plan.tokens * plan.rows > kMostSums * plan.threads ||
      plan.tokens > round_up(product.tokens(), 32) || tiled_shared_bytes(plan) > target.dynamic_shared_bytes())
    return std::nullopt;
  if (plan.threads * plan.blocks_per_core > 8 * target.warp_size) plan.blocks_per_core = 1;
  return plan;
}

void launch_tiles(Workspace& workspace, const Product& product, const Product::Operand& operand, const Plan& plan) {
  constexpr int64_t kLeastSplitSteps = 3;
  const DType dtype = product.weight.dtype();
  const int64_t depth = plan.depth / size_of(dtype);
  Grid grid{tile_count(product, plan), 1, product.grouping.count};
  LinearArguments arguments = product.arguments(product.out, operand.x, operand.scales);
  const Workspace::Scope scope(workspace);
  if (plan.splits != 0)
    grid.y =
        split_columns(workspace, product, plan, grid.x, product.weight.stride() / depth / kLeastSplitSteps, arguments);
  product.gpu.launch(product.kernel("gemm/matmul", plan.threads)
                         .matrix_unit(product.gpu.target().has_matrix_unit(dtype))
                         .shared_memory(tiled_shared_bytes(plan))
                         .blocks_per_core(plan.blocks_per_core)
                         .type("Weight", dtype)
                         .constant("kStride", product.weight.stride())
                         .flag("kScale", static_cast<bool>(operand.scales))
                         .constant("kBlockTokens", plan.tokens)
                         .constant("kBlockRows", plan.rows)
                         .constant("kDepth", depth)
                         .constant("kStages", plan.stages)
                         .constant("kTokenWarps", kTokenWarps)
                         .flag("kSplit", plan.splits != 0)
                         .flag("kFreshWeight", product.fresh_weight),
                     grid, arguments);
}

// With one block on a core, a last wave that is less than half full takes as long as a full one. So its tokens get a
// launch of their own, in which blocks split the columns. A dry run always meets both launches.
void run_tiles(Workspace& workspace, const Product& product, const Tensor& x, const Plan& plan) {
  const Product::Operand operand = product.operand(workspace, x);
  const int64_t cores = product.gpu.target().cores;
  const int64_t tiles = tile_count(product, plan);
  const int64_t across = tiles / ceil_div(product.tokens(), plan.tokens);
  const int64_t whole = tiles / cores * cores / across;  // blocks of tokens
  if (plan.splits != 0 || plan.blocks_per_core > 1 || product.grouping.kind != kUngrouped || 2 * across > cores)
    return launch_tiles(workspace, product, operand, plan);
  Plan split = plan;
  split.splits = 1;
  if (product.gpu.in_dry_run()) launch_tiles(workspace, product, operand, split);
  if (whole == 0 || whole * across == tiles || 2 * (tiles - whole * across) > cores)
    return launch_tiles(workspace, product, operand, plan);
  const auto launch = [&](int64_t first, int64_t count, const Plan& own) {
    const Tensor out = product.out.rows(first, count);
    launch_tiles(workspace, {product.gpu, out, product.weight, product.fusion, product.fresh_weight},
                 {operand.x.rows(first, count), operand.scales ? operand.scales.rows(first, count) : Tensor()}, own);
  };
  launch(0, whole * plan.tokens, plan);
  launch(whole * plan.tokens, product.tokens() - whole * plan.tokens, split);
}

const Knob kTileKnobs[] = {{&Plan::tokens, {32, 64, 128, 256}},
                           {&Plan::rows, {64, 128, 256}},
                           {&Plan::threads, {128, 256}},
                           {&Plan::depth, {64, 128, 256}},
                           {&Plan::stages, {1, 2, 3, 4}},
                           {&Plan::blocks_per_core, {1, 2}},
                           {&Plan::splits, {0, 1}}};

}  // namespace

constexpr Method kTiles{
    .name = "tiles",
    .serves = [](const Product& product) { return !product.weight.quantized() && product.tokens() > 1; },
    .default_plan = default_tiles,
    .fitted = fitted_tiles,
    .run = run_tiles,
    .knobs = kTileKnobs};

void multiply_wave(Workspace& workspace, const Product& product, const Product::Operand& operand,
                   const Matrix& unpacked, int64_t first) {
  Grouping grouping = product.grouping;
  grouping.first_matrix += first;
  const Product wave{product.gpu, product.out, unpacked, product.fusion, /*fresh_weight=*/true, grouping};
  launch_tiles(workspace, wave, operand, default_tiles(wave));
}

}  // namespace anywarp::ops
