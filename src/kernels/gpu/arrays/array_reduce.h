// A reduction. args.depth threads share each result, and the blocks along y take one span each.
// Constants: Work, kReduction, kIn, kRank (of the folded axes), kTurns (loads in flight), and the length of a load:
// kAlong elements of one result, or one element each of kAcross results.
#include "kernels/gpu/arrays/array_elements.h"
#include "kernels/shared/array_folds.h"

namespace anywarp {
namespace arrays {

struct Totals {
  Work values[kAcross];
  Long places[kAcross];
};

AW_DEVICE int reduction_of(const ReduceArguments& args) { return kReduction == kAsGiven ? args.reduction : kReduction; }

// Folds kCount loads of N elements, `step` apart.
template <int N, int kCount>
AW_DEVICE void fold_loads(Totals& totals, const ReduceArguments& args, Long base, Long at, Long step) {
  Work values[kCount][N];
  AW_UNROLL
  for (int turn = 0; turn < kCount; ++turn) {
    Long offset[1];
    locate<kRank>(offset, args.folded, args.folded_strides, at + turn * step);
    load_elements<kIn>(values[turn], args.in, base + offset[0]);
  }
  AW_UNROLL
  for (int turn = 0; turn < kCount; ++turn) {
    AW_UNROLL
    for (int i = 0; i < N; ++i)
      fold(reduction_of(args), totals.values[i % kAcross], totals.places[i % kAcross], values[turn][i],
           at + turn * step + i / kAcross);
  }
}

// Leaves the total in the thread whose `rank` is 0. Threads that share a result are `apart` from each other.
AW_DEVICE void merge_threads(const ReduceArguments& args, Work& total, Long& place, int rank, int apart) {
  AW_SHARED Work totals[kThreads];
  AW_SHARED Long places[kThreads];
  const bool placed = reduction_of(args) >= kArgMin;
  const int own = thread_index();
  // In each round the upper half hands over and retires, so no slot is written twice.
  for (int half = args.depth / 2; half > 0; half /= 2) {
    if (rank >= half && rank < 2 * half) {
      totals[own] = total;
      if (placed) places[own] = place;
    }
    barrier();
    if (rank < half)
      merge(reduction_of(args), total, place, totals[own + half * apart], placed ? places[own + half * apart] : 0);
  }
  if (kAcross > 1) barrier();
}

AW_DEVICE void store_total(const ReduceArguments& args, Long result, Long offset, Work total, Long place) {
  const bool placed = reduction_of(args) >= kArgMin;
  if (args.partial) {
    const Long slot = block_y() * args.kept.count + result;
    static_cast<Work*>(args.out.data)[slot] = total;
    if (placed) args.partial_places[slot] = place;
  } else if (placed) {
    static_cast<Long*>(args.out.data)[offset] =
        args.partial_places ? args.partial_places[place * args.kept.count + result] : place;
  } else {
    store_any(args.out, offset, divided(total, args.divisor));
  }
}

AW_DEVICE void reduce(const ReduceArguments& args) {
  constexpr int kLoad = kAlong * kAcross;
  const int width = kThreads / args.depth;
  const int rank = args.along ? thread_index() % args.depth : thread_index() / width;
  const int column = args.along ? thread_index() / args.depth : thread_index() % width;
  const Long result = (Long(block_x()) * width + column) * kAcross;
  const bool exists = result < args.kept.count;
  Long offsets[2];
  locate<kAsGiven>(offsets, args.kept, args.kept_strides, exists ? result : 0);

  const Long first = block_y() * args.span;
  const Long end = !exists ? 0 : smaller_of(first + args.span, args.folded.count);
  const Long step = args.depth * kAlong;
  Long at = first + rank * kAlong;
  Totals totals;
  AW_UNROLL
  for (int i = 0; i < kAcross; ++i) {
    totals.values[i] = from_bits<Work>(args.identity);
    totals.places[i] = at < end ? at : kNowhere;
  }
  if constexpr (kTurns > 1) {
    AW_NO_UNROLL
    for (; at + (kTurns - 1) * step + kAlong <= end; at += kTurns * step)
      fold_loads<kLoad, kTurns>(totals, args, offsets[0], at, step);
  }
  AW_NO_UNROLL
  for (; at + kAlong <= end; at += step) fold_loads<kLoad, 1>(totals, args, offsets[0], at, step);
  if constexpr (kAlong > 1) {
    AW_NO_UNROLL
    for (; at < end; ++at) fold_loads<1, 1>(totals, args, offsets[0], at, step);
  }

  AW_UNROLL
  for (int i = 0; i < kAcross; ++i) {
    merge_threads(args, totals.values[i], totals.places[i], rank, args.along ? 1 : width);
    if (exists && rank == 0)
      store_total(args, result + i, offsets[1] + i * args.kept_strides[1].of[0], totals.values[i], totals.places[i]);
  }
}

}  // namespace arrays

AW_KERNEL array_reduce(const arrays::ReduceArguments args) { arrays::reduce(args); }

}  // namespace anywarp
