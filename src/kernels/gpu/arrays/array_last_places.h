// Fills and reads the hash table of LastPlaces, with linear probing.
#pragma once

#include "kernels/shared/array_arguments.h"

namespace anywarp::arrays {

AW_DEVICE Long first_slot(const LastPlaces& last, Long place) {
  return Long(ULong(last.offsets[place]) * 0x9e3779b97f4a7c15ULL >> (64 - last.slot_bits));
}
AW_DEVICE Long next_slot(const LastPlaces& last, Long slot) { return (slot + 1) & ((1LL << last.slot_bits) - 1); }

AW_DEVICE void enter_place(const LastPlaces& last, Long place) {
  const u32 entry = u32(place + 1);
  for (Long slot = first_slot(last, place);; slot = next_slot(last, slot)) {
    const u32 found = atomicCAS(last.slots + slot, 0u, entry);
    if (found == 0) return;
    if (last.offsets[found - 1] != last.offsets[place]) continue;
    if (found < entry) atomicMax(last.slots + slot, entry);
    return;
  }
}

// Once every place has been entered.
AW_DEVICE bool is_last_place(const LastPlaces& last, Long place) {
  Long slot = first_slot(last, place);
  while (last.offsets[last.slots[slot] - 1] != last.offsets[place]) slot = next_slot(last, slot);
  return last.slots[slot] == place + 1;
}

}  // namespace anywarp::arrays
