// Finishes the tiles that many blocks of group_loop.h shared, where one of those would take too long to read all parts.
// The grid is split tiles x their tiles of 16 tokens. Constants: those of group_results.h.
#include "kernels/gpu/gemm/group_results.h"

namespace anywarp {

AW_KERNEL group_fixup(const AW_IN_PLACE GroupArguments args) {
  constexpr int kBatch = 6 / kRowTiles;  // blocks whose sums are loaded together, to hide latency
  const SharedTile tile(args.linear, block_x());
  Work work = work_on(args.linear, args.whole_tiles + block_x());
  work.token += block_y() * kTile;
  work.tokens -= block_y() * kTile;
  begin_kernel();
  if (tile.first == tile.last || work.tokens <= 0) return;

  Tile totals[kRowTiles][1] = {};
  AW_NO_UNROLL
  for (int block = tile.first; block <= tile.last; block += kBatch) {
    float parts[kBatch][2 * kRowTiles][4] = {};
    AW_UNROLL
    for (int i = 0; i < kBatch * 2 * kRowTiles; ++i) {
      const int later = i / (2 * kRowTiles), own = i % (2 * kRowTiles);
      if (block + later <= tile.last)
        load_run(parts[later][own], tile.place(block + later, (own / 2 * kTokenTiles + block_y()) * 2 + own % 2));
    }
    AW_UNROLL
    for (int i = 0; i < kBatch * kRowTiles * kTileShare; ++i) {
      const int at = i % (kRowTiles * kTileShare);
      totals[at / kTileShare][0].share[at % kTileShare] += parts[i / (kRowTiles * kTileShare)][at / 4][at % 4];
    }
  }
  store_totals(args.linear, work, totals);
}

}  // namespace anywarp
