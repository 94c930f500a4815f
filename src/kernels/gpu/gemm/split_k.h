// Split-K: the blocks along y share the columns of one tile, and the last of them to finish adds up their sums.
#pragma once

#include "kernels/shared/arguments.h"

namespace anywarp {

// own(quad, i) is a reference to one of this thread's 4 kQuads sums. False in all blocks but the last to arrive. That
// one gets the total, added in the order of the splits.
template <int kQuads, class Own>
AW_DEVICE bool merge_splits(const LinearArguments& args, Own own) {
  const auto place = [&](int split, int quad) {
    return args.partials + (((block_x() * grid_y() + split) * kQuads + quad) * kThreads + thread_index()) * 4;
  };
  AW_UNROLL
  for (int quad = 0; quad < kQuads; ++quad)
    store_run(place(block_y(), quad), {own(quad, 0), own(quad, 1), own(quad, 2), own(quad, 3)});
  if (!arrives_last(args.counters + block_x(), grid_y())) return false;

  constexpr int kBatch = kQuads > 8 ? 1 : 4;  // splits that are loaded together, to hide latency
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

}  // namespace anywarp
