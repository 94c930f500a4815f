// Sorts the (token, expert) pairs by expert: each gets a row, and each expert's rows are cut into segments. One block
// counts the pairs, takes a prefix sum and assigns the rows. The order within an expert varies from run to run, and
// changes no result.
#include "kernels/shared/arguments.h"

namespace anywarp {

AW_KERNEL sort_pairs(const SortArguments args) {
  begin_kernel();
  AW_SHARED u32 counts[kMaxExperts];
  AW_SHARED int segments[kMaxExperts];
  AW_SHARED u32 next_row[kMaxExperts];
  for (int expert = thread_index(); expert < args.experts; expert += kThreads) counts[expert] = 0;
  for (int row = thread_index(); row < args.row_count; row += kThreads) args.sources[row] = 0;
  for (int i = thread_index(); i < args.segment_count; i += kThreads) args.segments[i] = {0, 0, 0};
  barrier();
  for (int pair = thread_index(); pair < args.pairs; pair += kThreads) {
    if (args.ids[pair] < args.experts) atomicAdd(&counts[args.ids[pair]], 1u);
  }
  barrier();
  for (int expert = thread_index(); expert < args.experts; expert += kThreads)
    segments[expert] = divide_up(int(counts[expert]), args.segment_rows);
  barrier();
  for (int expert = thread_index(); expert < args.experts; expert += kThreads) {
    int row = 0, segment = 0;
    for (int before = 0; before < expert; ++before) {
      row += int(counts[before]);
      segment += segments[before];
    }
    next_row[expert] = u32(row);
    for (int done = 0; done < int(counts[expert]); done += args.segment_rows)
      args.segments[segment++] = {expert, row + done, smaller(args.segment_rows, int(counts[expert]) - done)};
  }
  barrier();
  for (int pair = thread_index(); pair < args.pairs; pair += kThreads) {
    if (args.ids[pair] >= args.experts) continue;
    const int row = int(atomicAdd(&next_row[args.ids[pair]], 1u));
    args.rows[pair] = row;
    args.sources[row] = pair / args.chosen;
  }
}

}  // namespace anywarp
