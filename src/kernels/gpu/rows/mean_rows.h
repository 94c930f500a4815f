// The mean of a range of rows. The grid is ranges x groups of kWarpSize columns, and a block's warps take the rows in
// turn. Constants: kCols.
#include "kernels/shared/encoder.h"

namespace anywarp {

constexpr int kWarps = kThreads / kWarpSize;

AW_KERNEL mean_rows(const MeanArguments args) {
  begin_kernel();
  AW_SHARED float of_warp[kWarps][kWarpSize];
  const int first = args.ranges[2 * block_x()], end = args.ranges[2 * block_x() + 1];
  const int col = block_y() * kWarpSize + lane();
  float sum = 0;
  if (col < kCols) {
    for (int row = first + warp_index(); row < end; row += kWarps) sum += args.x[i64(row) * kCols + col];
  }
  of_warp[warp_index()][lane()] = sum;
  barrier();
  if (warp_index() > 0 || col >= kCols) return;
  AW_UNROLL
  for (int warp = 1; warp < kWarps; ++warp) sum += of_warp[warp][lane()];
  args.out[i64(block_x()) * kCols + col] = sum / float(end - first);
}

}  // namespace anywarp
