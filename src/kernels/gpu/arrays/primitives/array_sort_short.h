// Sorts short rows in shared memory with a bitonic network, as many to a block as fill it. Constants: kSlots.
#include "kernels/gpu/arrays/primitives/sort.h"

namespace anywarp {

AW_KERNEL array_sort_short(const arrays::SortArguments args) {
  using namespace arrays;
  AW_SHARED Bits keys[kSlots];
  AW_SHARED u16 places[kSlots];  // they break ties, and so keep the padding of a row behind its keys
  const int span = int(args.span);
  const Long first_row = Long(block_x()) * (kSlots / span);
  const int slots = int(smaller_of(Long(kSlots), (args.rows - first_row) * span));
  for (int slot = thread_index(); slot < slots; slot += kThreads) {
    const int place = slot & (span - 1);
    keys[slot] = place < args.length ? ordered(args.keys[(first_row + slot / span) * args.length + place], args)
                                     : Bits(~Bits(0));
    places[slot] = u16(place);
  }
  for (int run = 2; run <= span; run *= 2) {
    for (int distance = run / 2; distance > 0; distance /= 2) {
      barrier();
      for (int pair = thread_index(); pair < slots / 2; pair += kThreads) {
        // A merge starts by mirroring its second half, so every comparison puts the smaller key first.
        const int low = 2 * pair - (pair & (distance - 1)), high = low ^ (2 * distance == run ? run - 1 : distance);
        const Bits a = keys[low], b = keys[high];
        const u16 from_a = places[low], from_b = places[high];
        if (a < b || (a == b && from_a < from_b)) continue;
        keys[low] = b, keys[high] = a;
        places[low] = from_b, places[high] = from_a;
      }
    }
  }
  barrier();
  for (int slot = thread_index(); slot < slots; slot += kThreads) {
    const Long row_start = (first_row + slot / span) * args.length, place = slot & (span - 1);
    if (place >= args.length) continue;
    args.sorted_keys[row_start + place] = args.keys[row_start + places[slot]];
    if (args.sorted_places) args.sorted_places[row_start + place] = places[slot];
  }
}

}  // namespace anywarp
