// Batches of matrix products on tiles, with float32 sums. Unlike matmul.h it takes every size at run time. The rows of
// both operands are whole Vectors. A block of four warps makes kSide x kSide results, kDepth terms at a time.
// Constants: In, Out, kSide, kDepth.
#include "kernels/gpu/rows_copy.h"
#include "kernels/shared/array_arguments.h"

namespace anywarp {

constexpr int kTiles = kSide / 2 / kTile;  // along each side of a warp's share

struct Stage {
  In rows[2][kSide][kPitch<In, kDepth>];  // of a and of b
};

AW_DEVICE void fetch_rows(In* to, const In* from, i64 pitch, i64 rows_left, i64 terms_left) {
  copy_rows_async<kThreads, kSide, kDepth>(
      to, [&](int row, int col) { return from + row * pitch + col; },
      [&](int row, int col) { return row < rows_left && col < terms_left; });
}

AW_KERNEL array_product(const arrays::ProductArguments args) {
  auto& stages = shared_memory<Stage[2], kSharedBytes>();
  const u32 across = u32((args.cols + kSide - 1) / kSide), down = u32((args.rows + kSide - 1) / kSide);
  const i64 top = i64(block_x() / across % down) * kSide, left = i64(block_x() % across) * kSide;
  const i64 matrix = block_x() / across / down;
  i64 bases[2];
  arrays::locate<arrays::kAsGiven>(bases, args.batch, args.strides, matrix);
  const In* a = static_cast<const In*>(args.a.data) + bases[0] + top * args.pitches[0];
  const In* b = static_cast<const In*>(args.b.data) + bases[1] + left * args.pitches[1];
  const auto fetch = [&](Stage& stage, i64 k) {
    fetch_rows(stage.rows[0][0], a + k, args.pitches[0], args.rows - top, args.depth - k);
    fetch_rows(stage.rows[1][0], b + k, args.pitches[1], args.cols - left, args.depth - k);
    commit_copies();
  };

  const int warp_row = warp_index() % 2 * kTiles * kTile, warp_col = warp_index() / 2 * kTiles * kTile;
  Tile sums[kTiles][kTiles] = {};
  fetch(stages[0], 0);
  AW_NO_UNROLL
  for (i64 k = 0, ready = 0; k < args.depth; k += kDepth, ready ^= 1) {
    await_copies<0>();
    barrier();
    if (k + kDepth < args.depth) fetch(stages[ready ^ 1], k + kDepth);
    multiply<kDepth>(sums, stages[ready].rows[0][warp_row], stages[ready].rows[1][warp_col]);
  }

  Out* out = static_cast<Out*>(args.out.data) + matrix * args.rows * args.cols;
  AW_UNROLL
  for (int tile = 0; tile < kTiles * kTiles; ++tile) {
    AW_UNROLL
    for (int i = 0; i < kTileShare; ++i) {
      const i64 row = top + warp_row + tile / kTiles * kTile + Unit::row(i);
      const i64 col = left + warp_col + tile % kTiles * kTile + Unit::col(i);
      if (row < args.rows && col < args.cols)
        out[row * args.cols + col] = from_float<Out>(sums[tile / kTiles][tile % kTiles].share[i]);
    }
  }
}

}  // namespace anywarp
