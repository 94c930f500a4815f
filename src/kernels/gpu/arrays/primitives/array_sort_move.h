// The last step of a pass of the radix sort. `counts` now holds running totals along each row's digits and pieces.
// A block orders each tile by digit in shared memory, so that it writes runs of neighbours.
// Constants: kItems, of a thread in each tile; kPlaces, whether places move too.
#include "kernels/gpu/arrays/primitives/sort.h"

namespace anywarp {
namespace arrays {

constexpr int kSortTile = kThreads * kItems;

struct SortStage {
  Bits keys[kSortTile];
  u32 places[kPlaces ? kSortTile : 1];
  u32 counts[kGroups][kDigits];
  u32 sums[2][kDigits];
};

// How many keys with this digit the thread's group has had before this one. It counts them all in `counts`.
AW_DEVICE u32 rank_in_group(u32* counts, u32 digit) {
  const int own = thread_index() % kGroup;
#if AW_USE_SHUFFLE && AW_USE_BALLOT
  u32 peers = ~0u;
  AW_UNROLL
  for (u32 bit = 1; bit < kDigits; bit *= 2) {
    const bool set = (digit & bit) != 0;
    peers &= native::ballot(~0u, int(set)) ^ (set ? 0u : ~0u);
  }
  const int ahead = count_ones(peers & ((1u << own) - 1)), leader = count_ones(~peers & (peers - 1));
  const u32 before = ahead == 0 ? atomicAdd(counts + digit, u32(count_ones(peers))) : 0;
  return u32(native::shuffle_xor_among(~0u, int(before), leader ^ own)) + ahead;
#else
  AW_SHARED u32 masks[kGroups][kDigits];
  u32& mask = masks[thread_index() / kGroup][digit];
  mask = 0;
  barrier();
  atomicOr(&mask, 1u << own);
  barrier();
  const u32 peers = mask, before = counts[digit];
  const int ahead = count_ones(peers & ((1u << own) - 1));
  barrier();
  if (ahead == 0) counts[digit] = before + count_ones(peers);
  return before + ahead;
#endif
}

// The sum of `value` over the threads before this one.
AW_DEVICE u32 sum_before(u32* sums, u32 value) {
  constexpr int kSide = 16;
  const int own = thread_index();
  sums[own] = value;
  barrier();
  u32 sum = 0;
  AW_UNROLL
  for (int i = 0; i < kSide - 1; ++i) sum += i < own % kSide ? sums[own / kSide * kSide + i] : 0;
  if (own % kSide == kSide - 1) sums[kDigits + own / kSide] = sum + value;
  barrier();
  AW_UNROLL
  for (int i = 0; i < kSide - 1; ++i) sum += i < own / kSide ? sums[kDigits + i] : 0;
  return sum;
}

}  // namespace arrays

AW_KERNEL array_sort_move(const arrays::SortArguments args) {
  using namespace arrays;
  AW_SHARED SortStage stage;
  const Piece piece = own_piece(args);
  const int own = thread_index(), group = own / kGroup;
  const int first = group * kGroup * kItems + own % kGroup;                   // a group has a run of the tile
  u32 next = own == 0 && piece.begin == 0 ? 0 : args.counts[piece.slot - 1];  // where the next key of digit `own` goes
  AW_NO_UNROLL
  for (u32 done = 0; done < piece.count; done += kSortTile) {
    const int valid = int(smaller_of(u32(kSortTile), piece.count - done));
    const Long start = piece.row_start + piece.begin + done;
    Bits keys[kItems];
    u32 ranks[kItems];  // with the digit in the low byte
    AW_UNROLL
    for (int i = 0; i < kItems; ++i) keys[i] = args.keys[start + smaller(first + i * kGroup, valid - 1)];
    AW_UNROLL
    for (int other = 0; other < kGroups; ++other) stage.counts[other][own] = 0;
    barrier();
    AW_UNROLL
    for (int i = 0; i < kItems; ++i) {
      const u32 digit = first + i * kGroup < valid ? digit_of(keys[i], args) : kDigits - 1;
      ranks[i] = rank_in_group(stage.counts[group], digit) << 8 | digit;
    }
    barrier();

    u32 total = 0;
    AW_UNROLL
    for (int other = 0; other < kGroups; ++other) total += stage.counts[other][own];
    u32 slot = sum_before(&stage.sums[0][0], total);
    stage.sums[0][own] = next - slot;
    next += total;
    AW_UNROLL
    for (int other = 0; other < kGroups; ++other) {
      const u32 count = stage.counts[other][own];
      stage.counts[other][own] = slot;
      slot += count;
    }
    barrier();

    AW_UNROLL
    for (int i = 0; i < kItems; ++i) {
      const u32 to = stage.counts[group][ranks[i] & 255] + (ranks[i] >> 8);
      const int from = smaller(first + i * kGroup, valid - 1);
      stage.keys[to] = keys[i];
      if constexpr (kPlaces) stage.places[to] = args.places ? args.places[start + from] : piece.begin + done + from;
    }
    barrier();
    AW_UNROLL
    for (int i = 0, at = own; i < kItems; ++i, at += kThreads) {
      if (at >= valid) continue;
      const Bits key = stage.keys[at];
      const Long to = piece.row_start + u32(stage.sums[0][digit_of(key, args)] + at);
      args.sorted_keys[to] = key;
      if constexpr (kPlaces) args.sorted_places[to] = stage.places[at];
    }
  }
}

}  // namespace anywarp
