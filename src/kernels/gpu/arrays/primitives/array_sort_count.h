// The first step of a pass of the radix sort: how many keys of each piece have each digit.
#include "kernels/gpu/arrays/primitives/sort.h"

namespace anywarp {

AW_KERNEL array_sort_count(const arrays::SortArguments args) {
  using namespace arrays;
  constexpr int kLoads = 16;  // in flight
  AW_SHARED u32 counts[kGroups][kDigits];
  const Piece piece = own_piece(args);
  const Bits* keys = args.keys + piece.row_start + piece.begin;
  for (int group = 0; group < kGroups; ++group) counts[group][thread_index()] = 0;
  barrier();
  AW_NO_UNROLL
  for (u32 at = thread_index(); at < piece.count; at += kLoads * kThreads) {
    Bits loaded[kLoads];
    AW_UNROLL
    for (int i = 0; i < kLoads; ++i) loaded[i] = keys[at + i * kThreads < piece.count ? at + i * kThreads : at];
    AW_UNROLL
    for (int i = 0; i < kLoads; ++i) {
      if (at + i * kThreads < piece.count) atomicAdd(&counts[thread_index() / kGroup][digit_of(loaded[i], args)], 1u);
    }
  }
  barrier();
  u32 total = 0;
  for (int group = 0; group < kGroups; ++group) total += counts[group][thread_index()];
  args.counts[piece.slot] = total;
}

}  // namespace anywarp
