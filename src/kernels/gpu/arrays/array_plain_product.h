// Matrix products of any type and strides. Constants: Work, and kTeam, the neighbouring threads that share a result.
#include "kernels/gpu/arrays/array_elements.h"
#include "kernels/shared/array_functions.h"

namespace anywarp {
namespace arrays {

// This thread's share of the terms of a result.
AW_DEVICE Work partial_sum(const ProductArguments& args, i64 index) {
  i64 at[2];
  locate<kAsGiven>(at, args.batch, args.strides, index / args.cols / args.rows);
  const Work* a = static_cast<const Work*>(args.a.data) + at[0] + index / args.cols % args.rows * args.pitches[0];
  const Work* b = static_cast<const Work*>(args.b.data) + at[1] + index % args.cols * args.pitches[1];
  Work sum = 0;
  for (i64 k = thread_index() % kTeam; k < args.depth; k += kTeam)
    sum = evaluate(kAdd, sum, evaluate(kMultiply, a[k * args.steps[0]], b[k * args.steps[1]]));
  return sum;
}

// Only the team's first thread gets it.
AW_DEVICE Work sum_of_team(Work sum) {
  if constexpr (kTeam > 1) {
    AW_SHARED Work sums[kThreads];
    sums[thread_index()] = sum;
    barrier();
    if (thread_index() % kTeam == 0) {
      for (int other = 1; other < kTeam; ++other) sum = evaluate(kAdd, sum, sums[thread_index() + other]);
    }
    barrier();
  }
  return sum;
}

}  // namespace arrays

AW_KERNEL array_plain_product(const arrays::ProductArguments args) {
  constexpr int kResults = kThreads / kTeam;  // of a block, in one turn
  const i64 count = args.batch.count * args.rows * args.cols;
  for (i64 first = i64(block_x()) * kResults; first < count; first += i64(grid_x()) * kResults) {
    const i64 index = first + thread_index() / kTeam;
    const Work sum = arrays::sum_of_team(index < count ? arrays::partial_sum(args, index) : Work(0));
    if (index < count && thread_index() % kTeam == 0) arrays::store_any(args.out, index, sum);
  }
}

}  // namespace anywarp
