// A tiled GEMM for many tokens, with the epilogue fused. Both operands are [rows][kStride] of Weight.
//
// A block computes kBlockTokens x kBlockRows outputs, kDepth columns at a time, in a pipeline of kStages stages.
// Without asynchronous copies there are one or two, and the next step waits in registers. For kSplit, see split_k.h.
// Constants: Weight, kStride, kScale, kBlockTokens, kBlockRows, kDepth, kStages, kTokenWarps, kSplit, kFreshWeight (as
// in matvec.h).
#include "kernels/gpu/gemm/epilogue.h"
#include "kernels/gpu/gemm/split_k.h"
#include "kernels/gpu/gemm/tile_order.h"
#include "kernels/gpu/rows_copy.h"

namespace anywarp {

constexpr int kRowWarps = kThreads / kWarpSize / kTokenWarps;
constexpr int kTokenTiles = kBlockTokens / kTokenWarps / kTile;  // per warp
constexpr int kRowTiles = kBlockRows / kRowWarps / kTile;
constexpr int kBlockOutputs = kBlockRows / kParts;
constexpr int kOutputBlocks = (kOutputs + kBlockOutputs - 1) / kBlockOutputs;
constexpr int kSteps = (kStride + kDepth - 1) / kDepth;
constexpr int kRun = kOutputs % Unit::kRun == 0 ? Unit::kRun : 1;
static_assert(kRowTiles % kParts == 0, "a warp holds the gate and the up tile of each output");

struct Stage {
  Weight x[kBlockTokens][kPitch<Weight, kDepth>];
  Weight weight[kBlockRows][kPitch<Weight, kDepth>];
};

AW_DEVICE bool has_column(int step, int col) { return kStride % kDepth == 0 || step * kDepth + col < kStride; }

using XCopy = RowsCopy<kThreads, kBlockTokens, kDepth, Weight>;
using WeightCopy = RowsCopy<kThreads, kBlockRows, kDepth, Weight>;

AW_DEVICE void fetch_x(XCopy& copy, Stage& stage, const LinearArguments& args, Corner corner, int step) {
  const Weight* x = static_cast<const Weight*>(args.x) + i64(corner.token) * kStride + step * kDepth;
  copy.start(
      stage.x[0], [&](int row, int col) { return x + col + i64(row) * kStride; },
      [&](int row, int col) { return row < args.tokens - corner.token && has_column(step, col); });
}

// Gate and up rows alternate by tiles, which puts the two sums of an output in the same lane.
AW_DEVICE void fetch_weight(WeightCopy& copy, Stage& stage, const LinearArguments& args, Corner corner, int step) {
  const Weight* weight = static_cast<const Weight*>(args.weight) + i64(corner.output) * kStride + step * kDepth;
  const auto output_of = [](u32 row) { return int(row / (kTile * kParts) * kTile + row % kTile); };
  copy.start(
      stage.weight[0],
      [&](u32 row, int col) { return weight + col + i64(row / kTile % kParts * kOutputs + output_of(row)) * kStride; },
      [&](u32 row, int col) {
        return (kOutputs % kBlockOutputs == 0 || corner.output + output_of(row) < kOutputs) && has_column(step, col);
      });
}

// For one row of a warp's tiles. All loads come first, since the compiler cannot move a load ahead of a store.
AW_DEVICE void finish_tiles(const LinearArguments& args, const Tile (&sums)[kRowTiles], Corner corner) {
  constexpr int kTileRuns = kTileShare / kRun;
  Epilogue<kRun> epilogues[kRowTiles / kParts * kTileRuns];
  AW_UNROLL
  for (int pass = 0; pass < 2; ++pass) {
    AW_UNROLL
    for (int run = 0; run < kRowTiles / kParts * kTileRuns; ++run) {
      const int tile = run / kTileRuns, i = run % kTileRuns * kRun;
      const int token = corner.token + Unit::row(i), output = corner.output + tile * kTile + Unit::col(i);
      if (pass == 0) {
        epilogues[run].start(args, smaller(token, args.tokens - 1),
                             kOutputs % kBlockOutputs == 0 ? output : smaller(output, kOutputs - kRun));
      } else if (token < args.tokens && (kOutputs % kBlockOutputs == 0 || output < kOutputs)) {
        float values[kParts][kRun];
        AW_UNROLL
        for (int j = 0; j < kParts * kRun; ++j)
          values[j / kRun][j % kRun] = sums[tile * kParts + j / kRun].share[i + j % kRun];
        epilogues[run].finish(values, kScale ? args.scales[token] : 1.0f);
      }
    }
  }
}

AW_KERNEL matmul(LinearArguments args) {
  release_next_kernel();
  if (!enter_group<Weight, kStride>(args)) return;
  if (kGrouping == kBySegment && block_x() >= divide_up(args.tokens, kBlockTokens) * kOutputBlocks) return;
  if (kFreshWeight) await_previous_kernel();
  auto& stages = shared_memory<Stage[kStages], kSharedBytes>();
  const Corner corner = tile_corner<kBlockTokens, kBlockOutputs, kOutputBlocks>(block_x(), args.tokens);
  const int first_step = kSplit ? kSteps * block_y() / grid_y() : 0;
  const int end_step = kSplit ? kSteps * (block_y() + 1) / grid_y() : kSteps;
  constexpr int kAhead = AW_USE_ASYNC_COPY ? kStages - 1 : 1;  // steps on their way
  XCopy x_copy;
  WeightCopy weight_copy;
  AW_UNROLL
  for (int stage = 0; stage < kAhead; ++stage) {
    if (first_step + stage < end_step) fetch_weight(weight_copy, stages[stage], args, corner, first_step + stage);
  }
  await_previous_kernel();
  AW_UNROLL
  for (int stage = 0; stage < kAhead; ++stage) {
    if (first_step + stage < end_step) fetch_x(x_copy, stages[stage], args, corner, first_step + stage);
    commit_copies();
  }

  const int warp_token = warp_index() % kTokenWarps * kTokenTiles * kTile;
  const int warp_row = warp_index() / kTokenWarps * kRowTiles * kTile;
  Tile sums[kTokenTiles][kRowTiles] = {};
  const auto land = [&](int stage) {
    x_copy.finish(stages[stage].x[0]);
    weight_copy.finish(stages[stage].weight[0]);
  };
  const auto fetch = [&](int stage, int step) {
    fetch_x(x_copy, stages[stage], args, corner, step);
    fetch_weight(weight_copy, stages[stage], args, corner, step);
  };
  // Through registers into two stages, the copies lie in the middle of a step, and no branch parts them from it.
  constexpr bool kInterleaves = !AW_USE_ASYNC_COPY && kStages == 2;
  if constexpr (kInterleaves) {
    land(0);
    fetch(1, smaller(first_step + 1, end_step - 1));
  }
  AW_NO_UNROLL
  for (int step = first_step, ready = 0, spare = kStages - 1; step < end_step; ++step) {
    const Weight *const x = stages[ready].x[warp_token], *const weight = stages[ready].weight[warp_row];
    await_copies<kAhead - 1>();
    barrier();
    if constexpr (kInterleaves) {
      multiply_by_block<kDepth, kTokenWarps, kDepth / 2>(sums, x, weight);
      land(spare);
      fetch(ready, smaller(step + 2, end_step - 1));
      multiply_by_block<kDepth, kTokenWarps, kDepth / 2>(sums, x + kDepth / 2, weight + kDepth / 2);
    } else {
      if constexpr (kStages == 1) {
        land(0);
        barrier();
      }
      if (step + kAhead < end_step) fetch(spare, step + kAhead);
      commit_copies();
      multiply_by_block<kDepth, kTokenWarps>(sums, x, weight);
    }
    spare = ready;
    ready = ready + 1 == kStages ? 0 : ready + 1;
  }
  if constexpr (kSplit) {
    const auto own = [&](int quad, int i) -> float& {
      const int tile = quad * 4 / kTileShare;
      return sums[tile / kRowTiles][tile % kRowTiles].share[quad * 4 % kTileShare + i];
    };
    if (grid_y() > 1 && !merge_splits<kTokenTiles * kRowTiles * kTileShare / 4>(args, own)) return;
  }

  AW_UNROLL
  for (int m = 0; m < kTokenTiles; ++m) {
    finish_tiles(args, sums[m], {corner.token + warp_token + m * kTile, corner.output + warp_row / kParts});
  }
}

}  // namespace anywarp
