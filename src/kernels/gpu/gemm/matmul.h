// A tiled GEMM for many tokens, with the epilogue fused. Both operands are [rows][kStride] of Weight.
//
// A block computes kBlockTokens x kBlockRows outputs, kDepth columns at a time, in a pipeline of kStages stages. With
// kSplit (split-K), the blocks along y share the columns, and the last of them to finish adds up their sums.
// Constants: Weight, kStride, kScale, kBlockTokens, kBlockRows, kDepth, kStages, kTokenWarps, kSplit, kFreshWeight (as
// in matvec.h).
#include "kernels/gpu/gemm/epilogue.h"
#include "kernels/gpu/gemm/tile_order.h"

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

AW_DEVICE void fetch_x(Stage& stage, const LinearArguments& args, Corner corner, int step) {
  const Weight* x = static_cast<const Weight*>(args.x) + i64(corner.token) * kStride + step * kDepth;
  copy_rows_async<kThreads, kBlockTokens, kDepth>(
      stage.x[0], [&](int row, int col) { return x + col + i64(row) * kStride; },
      [&](int row, int col) { return row < args.tokens - corner.token && has_column(step, col); });
}

// Gate and up rows alternate by tiles, which puts the two sums of an output in the same lane.
AW_DEVICE void fetch_weight(Stage& stage, const LinearArguments& args, Corner corner, int step) {
  const Weight* weight = static_cast<const Weight*>(args.weight) + i64(corner.output) * kStride + step * kDepth;
  const auto output_of = [](u32 row) { return int(row / (kTile * kParts) * kTile + row % kTile); };
  copy_rows_async<kThreads, kBlockRows, kDepth>(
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

// False in all blocks but the last to arrive. That one gets the total, added in the order of the splits.
AW_DEVICE bool merge_splits(const LinearArguments& args, Tile (&sums)[kTokenTiles][kRowTiles]) {
  constexpr int kQuads = kTokenTiles * kRowTiles * kTileShare / 4;
  const auto own = [&](int quad, int i) -> float& {
    const int tile = quad * 4 / kTileShare;
    return sums[tile / kRowTiles][tile % kRowTiles].share[quad * 4 % kTileShare + i];
  };
  const auto place = [&](int split, int quad) {
    return args.partials + (((block_x() * grid_y() + split) * kQuads + quad) * kThreads + thread_index()) * 4;
  };
  AW_UNROLL
  for (int quad = 0; quad < kQuads; ++quad)
    store_run(place(block_y(), quad), {own(quad, 0), own(quad, 1), own(quad, 2), own(quad, 3)});
  if (!arrives_last(args.counters + block_x(), grid_y())) return false;

  constexpr int kBatch = 4;  // splits that are loaded together, to hide latency
  AW_UNROLL
  for (int i = 0; i < 4 * kQuads; ++i) own(i / 4, i % 4) = 0;
  AW_NO_UNROLL
  for (int first = 0; first < grid_y(); first += kBatch) {
    float parts[kBatch][kQuads][4];
    AW_UNROLL
    for (int i = 0; i < kBatch * kQuads; ++i)
      load_run(parts[i / kQuads][i % kQuads], place(smaller(first + i / kQuads, grid_y() - 1), i % kQuads));
    AW_UNROLL
    for (int split = 0; split < kBatch; ++split) {
      AW_UNROLL
      for (int i = 0; i < 4 * kQuads; ++i)
        own(i / 4, i % 4) += first + split < grid_y() ? parts[split][i / 4][i % 4] : 0.0f;
    }
  }
  return true;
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
  AW_UNROLL
  for (int stage = 0; stage < kStages - 1; ++stage) {
    if (first_step + stage < end_step) fetch_weight(stages[stage], args, corner, first_step + stage);
  }
  await_previous_kernel();
  AW_UNROLL
  for (int stage = 0; stage < kStages - 1; ++stage) {
    if (first_step + stage < end_step) fetch_x(stages[stage], args, corner, first_step + stage);
    commit_copies();
  }

  const int warp_token = warp_index() % kTokenWarps * kTokenTiles * kTile;
  const int warp_row = warp_index() / kTokenWarps * kRowTiles * kTile;
  Tile sums[kTokenTiles][kRowTiles] = {};
  AW_NO_UNROLL
  for (int step = first_step, ready = 0, spare = kStages - 1; step < end_step; ++step) {
    await_copies<kStages - 2>();
    barrier();
    if (step + kStages - 1 < end_step) {
      fetch_x(stages[spare], args, corner, step + kStages - 1);
      fetch_weight(stages[spare], args, corner, step + kStages - 1);
    }
    commit_copies();
    multiply_by_block<kDepth, kTokenWarps>(sums, stages[ready].x[warp_token], stages[ready].weight[warp_row]);
    spare = ready;
    ready = ready + 1 == kStages ? 0 : ready + 1;
  }
  if constexpr (kSplit) {
    if (grid_y() > 1 && !merge_splits(args, sums)) return;
  }

  AW_UNROLL
  for (int m = 0; m < kTokenTiles; ++m) {
    finish_tiles(args, sums[m], {corner.token + warp_token + m * kTile, corner.output + warp_row / kParts});
  }
}

}  // namespace anywarp
