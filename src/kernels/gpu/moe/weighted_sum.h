// Adds the weighted outputs of a token's experts to its row, in a fixed order. The grid is tokens x runs of columns.
// Constants: kCols, kChosen, kRun.
#include "kernels/shared/routing.h"

namespace anywarp {

AW_KERNEL weighted_sum(const WeightedSumArguments args) {
  begin_kernel();
  const int col = (block_y() * kThreads + thread_index()) * kRun;
  if (col >= kCols) return;
  float* out = args.out + i64(block_x()) * kCols + col;
  float sums[kRun];
  load_run(sums, out);
  AW_UNROLL
  for (int place = 0; place < kChosen; ++place) {
    const int pair = block_x() * kChosen + place;
    if (args.ids[pair] >= args.experts) continue;
    float values[kRun];
    load_run(values, args.results + i64(args.rows != nullptr ? args.rows[pair] : pair) * kCols + col);
    AW_UNROLL
    for (int i = 0; i < kRun; ++i) sums[i] += args.weights[pair] * values[i];
  }
  store_run(out, sums);
}

}  // namespace anywarp
