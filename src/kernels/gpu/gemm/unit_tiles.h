// How the output of a matmul on matrix units is cut into tiles, and how those are dealt out to blocks.
//
// A step is kDepth columns of one tile. With kSplit (stream-K), the steps of all tiles lie end to end, and each block
// takes `block_steps` of them. A block that has only a part of a tile stores its sums, and unit_fixup.h adds those up.
// Constants: those of epilogue.h, and kStride (of x), kScale, kRowTiles and kTokenTiles (of a warp), kDepth.
#pragma once

#include "kernels/gpu/gemm/epilogue.h"
#include "kernels/gpu/gemm/tile_order.h"

namespace anywarp {

constexpr int kBlockTokens = kTokenTiles * kTile;
constexpr int kWarpOutputs = kRowTiles / kParts * kTile;
constexpr int kBlockOutputs = kThreads / kWarpSize * kWarpOutputs;
constexpr int kOutputBlocks = (kOutputs + kBlockOutputs - 1) / kBlockOutputs;
constexpr int kSteps = (kStride + kDepth - 1) / kDepth;
constexpr int kRowQuads = kRowTiles * kTileShare / 4;
static_assert(kRowTiles % kParts == 0, "a warp holds the gate and the up tile of each output");

// A warp's sums for 16 tokens. A Tile's rows are rows of the weight, and its columns are tokens.
using RowSums = Tile[kRowTiles];

AW_DEVICE Corner corner_of(int tile, int tokens) {
  return tile_corner<kBlockTokens, kBlockOutputs, kOutputBlocks>(tile, tokens);
}

// Where this thread of `block` keeps its sums for the nth 16 tokens of `tile`: kRowQuads runs of 4, kThreads runs
// apart. A block has two places, one for the tile that it starts in and one for the tile that it ends in.
AW_DEVICE float* partial_sums(const LinearArguments& args, int block, int tile, int n) {
  const int place = 2 * block + (block * args.block_steps < tile * kSteps ? 1 : 0);
  return args.partials + ((place * kTokenTiles + n) * kRowQuads * kThreads + thread_index()) * 4;
}

// The epilogue of a RowSums. All loads come first, since the compiler cannot move a load ahead of a store.
class RowEpilogue {
 public:
  AW_DEVICE RowEpilogue(const LinearArguments& args, Corner corner) : args_(args), corner_(corner) {
    for_own([&](int own, int token, int output) { epilogues_[own].start(args, token, output); });
  }

  AW_DEVICE void finish(const RowSums& sums) {
    for_own([&](int own, int token, int) {
      float values[kParts][1];
      AW_UNROLL
      for (int part = 0; part < kParts; ++part)
        values[part][0] = sums[own / kTileShare * kParts + part].share[own % kTileShare];
      epilogues_[own].finish(values, kScale ? args_.scales[token] : 1.0f);
    });
  }

 private:
  static constexpr int kOwn = kRowTiles / kParts * kTileShare;

  template <class Visit>
  AW_DEVICE void for_own(Visit visit) const {
    AW_UNROLL
    for (int own = 0; own < kOwn; ++own) {
      const int token = corner_.token + Unit::col(own % kTileShare);
      const int output =
          corner_.output + warp_index() * kWarpOutputs + own / kTileShare * kTile + Unit::row(own % kTileShare);
      if (token < args_.tokens && (kOutputs % kBlockOutputs == 0 || output < kOutputs)) visit(own, token, output);
    }
  }

  const LinearArguments& args_;
  Corner corner_;
  Epilogue<1> epilogues_[kOwn];
};

}  // namespace anywarp
