// The product for many tokens, on tiles, with the epilogue fused. Both operands are [rows][kStride] of Weight.
//
// A block makes kBlockTokens x kBlockRows sums, kDepth columns at a time, with kStages of them in flight.
// Constants: Weight, kStride, kScale, kBlockTokens, kBlockRows, kDepth, kStages, kTokenWarps, kFreshWeight (as in
// matvec.h).
#include "kernels/gpu/epilogue.h"
#include "kernels/gpu/tile.h"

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

struct Corner {
  int token;
  int output;
};

// Blocks that run together cover a band of tokens, so that both operands are reused from the card's cache.
AW_DEVICE Corner block_corner(int tokens) {
  constexpr int kBand = 16;
  const int band_start = block_x() / (kBand * kOutputBlocks) * kBand;
  const int height = smaller(kBand, divide_up(tokens, kBlockTokens) - band_start);
  const int index = block_x() % (kBand * kOutputBlocks);
  return {(band_start + index % height) * kBlockTokens, index / height * kBlockOutputs};
}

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

// For one row of a warp's tiles. All loads come before the first store, which they could not pass.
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
  const Corner corner = block_corner(args.tokens);
  AW_UNROLL
  for (int step = 0; step < smaller(kStages - 1, kSteps); ++step) fetch_weight(stages[step], args, corner, step);
  await_previous_kernel();
  AW_UNROLL
  for (int step = 0; step < kStages - 1; ++step) {
    if (step < kSteps) fetch_x(stages[step], args, corner, step);
    commit_copies();
  }

  const int warp_token = warp_index() % kTokenWarps * kTokenTiles * kTile;
  const int warp_row = warp_index() / kTokenWarps * kRowTiles * kTile;
  Tile sums[kTokenTiles][kRowTiles] = {};
  AW_NO_UNROLL
  for (int step = 0, ready = 0, spare = kStages - 1; step < kSteps; ++step) {
    await_copies<kStages - 2>();
    barrier();
    if (step + kStages - 1 < kSteps) {
      fetch_x(stages[spare], args, corner, step + kStages - 1);
      fetch_weight(stages[spare], args, corner, step + kStages - 1);
    }
    commit_copies();
    multiply<kDepth>(sums, stages[ready].x[warp_token], stages[ready].weight[warp_row]);
    spare = ready;
    ready = ready + 1 == kStages ? 0 : ready + 1;
  }

  AW_UNROLL
  for (int m = 0; m < kTokenTiles; ++m) {
    finish_tiles(args, sums[m], {corner.token + warp_token + m * kTile, corner.output + warp_row / kParts});
  }
}

}  // namespace anywarp
