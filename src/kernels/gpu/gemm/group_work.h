// How group_loop.h cuts its output into tiles, and deals those out to blocks that stay on their cores.
//
// The blocks take the first `whole_tiles` in turn. The steps of the others lie end to end, and each block takes
// `block_steps` of them (stream-K). A step is kDepth columns of one tile.
// Constants: those of epilogue.h, and kStride (of x), kWarps (that multiply), kRowTiles and kTokenTiles (of a warp),
// kDepth.
#pragma once

#include "kernels/gpu/gemm/epilogue.h"
#include "kernels/gpu/gemm/tile_order.h"
#include "kernels/gpu/ring.h"

namespace anywarp {

constexpr int kBlockTokens = kTokenTiles * kTile;
constexpr int kBlockRows = kWarps * kRowTiles * kTile;
constexpr int kTileOutputs = kTile / kParts;
constexpr int kBlockOutputs = kBlockRows / kParts;
constexpr int kOutputBlocks = (kOutputs + kBlockOutputs - 1) / kBlockOutputs;
constexpr int kSteps = (kStride + kDepth - 1) / kDepth;

// The steps [first, end) of one tile.
struct Work {
  int first;
  int end;
  int token;   // the tile's first row of x and of the result
  int tokens;  // from that one on; it may be more than the tile has
  int output;
  int matrix;      // as a Segment has it
  int split_tile;  // its number among the tiles that are not dealt out whole

  AW_DEVICE bool is_whole() const { return end - first == kSteps; }
};

AW_DEVICE Work work_on(const LinearArguments& args, int tile) {
  const Corner corner = tile_corner<kBlockTokens, kBlockOutputs, kOutputBlocks>(tile, args.tokens);
  return {0, kSteps, corner.token, args.tokens - corner.token, corner.output};
}

class WorkList {
 public:
  AW_DEVICE explicit WorkList(const GroupArguments& args) : args_(args), at_(block_x() * args.linear.block_steps) {}

  AW_DEVICE bool next(Work& work) {
    const LinearArguments& linear = args_.linear;
    if constexpr (kGrouping == kBySegment) {
      for (; whole_ < args_.whole_tiles; whole_ += grid_x()) {
        const Segment own = reinterpret_cast<const Segment*>(linear.groups)[whole_ / kOutputBlocks];
        if (own.rows == 0) return false;  // unused segments come last
        if (u32(own.matrix - linear.first_matrix) >= u32(linear.matrices)) continue;
        work = {0, kSteps, own.first_row, own.rows, whole_ % kOutputBlocks * kBlockOutputs, own.matrix};
        whole_ += grid_x();
        return true;
      }
      return false;
    }
    if (whole_ < args_.whole_tiles) {
      work = work_on(linear, whole_);
      whole_ += grid_x();
      return true;
    }
    const int stop = smaller((block_x() + 1) * linear.block_steps, args_.split_steps);
    if (at_ >= stop) return false;
    work = work_on(linear, args_.whole_tiles + at_ / kSteps);
    work.split_tile = at_ / kSteps;
    work.first = at_ % kSteps;
    work.end = smaller(kSteps, work.first + stop - at_);
    at_ += work.end - work.first;
    return true;
  }

 private:
  const GroupArguments& args_;
  int whole_ = block_x();
  int at_;
};

}  // namespace anywarp
