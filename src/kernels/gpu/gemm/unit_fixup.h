// Finishes the tiles that several blocks of unit_loop.h shared: adds up their sums, in a fixed order, and applies the
// epilogue. The grid is tiles x their tiles of 16 tokens. Constants: those of unit_tiles.h.
#include "kernels/gpu/gemm/unit_tiles.h"

namespace anywarp {

AW_KERNEL unit_fixup(const LinearArguments args) {
  constexpr int kBatch = 5;  // blocks whose sums are loaded together, to hide latency
  const int tile = block_x();
  const int first = tile * kSteps / args.block_steps, last = ((tile + 1) * kSteps - 1) / args.block_steps;
  Corner corner = corner_of(tile, args.tokens);
  corner.token += block_y() * kTile;
  begin_kernel();
  if (first == last || corner.token >= args.tokens) return;

  RowEpilogue epilogue(args, corner);
  RowSums sums = {};
  AW_NO_UNROLL
  for (int block = first; block <= last; block += kBatch) {
    float parts[kBatch][kRowQuads][4] = {};
    AW_UNROLL
    for (int i = 0; i < kBatch * kRowQuads; ++i) {
      const int from = block + i / kRowQuads, quad = i % kRowQuads;
      if (from <= last)
        load_run(parts[i / kRowQuads][quad], partial_sums(args, from, tile, block_y()) + quad * kThreads * 4);
    }
    AW_UNROLL
    for (int i = 0; i < kBatch * kRowQuads * 4; ++i) {
      const int at = i % (kRowQuads * 4);
      sums[at / kTileShare].share[at % kTileShare] += parts[i / (kRowQuads * 4)][at / 4][at % 4];
    }
  }
  epilogue.finish(sums);
}

}  // namespace anywarp
