// What the threads of a tile program do by name: shuffles, votes and atomics.
//
// Every thread of the block reaches each shuffle and vote: anywarp.tile turns the branches around them into masks.
// A warp has 32 lanes here, so on a card with 64 each half is one.
#pragma once

#include "kernels/gpu/user/tile_types.h"

namespace anywarp {

constexpr int kNamedLanes = 32;

template <class T>
AW_DEVICE T value_in_lane(T value, int source) {
  return shuffle_any(value, (source ^ thread_index()) & (kNamedLanes - 1));
}

// A bit for each lane of the warp.
AW_DEVICE u32 lanes_with(bool condition) {
#if AW_USE_SHUFFLE && AW_USE_BALLOT
  return native::ballot(~0u, int(condition));
#else
  return u32(
      warp_reduce<1, kNamedLanes>(int(u32(condition) << lane() % kNamedLanes), [](int a, int b) { return a | b; }));
#endif
}

// Templates, so that only the kernels that call them have their shared memory.
template <class Count = int>
AW_DEVICE int threads_with(bool condition) {
  AW_SHARED Count count;
  if (thread_index() == 0) count = 0;
  barrier();
  if (condition) atomicAdd(&count, 1);
  barrier();
  const int total = count;
  barrier();
  return total;
}

// Among the threads that must reach a shuffle together.
template <class Count = int>
AW_DEVICE bool any_lane_with(bool condition) {
#if AW_USE_SHUFFLE
  return warp_reduce(int(condition), [](int a, int b) { return a | b; }) != 0;
#else
  return threads_with<Count>(condition) != 0;
#endif
}

// Compilers know this pattern, and use their instruction for it.
AW_DEVICE int count_bits(u64 bits) {
  bits -= bits >> 1 & 0x5555555555555555ull;
  bits = (bits & 0x3333333333333333ull) + (bits >> 2 & 0x3333333333333333ull);
  return int(((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0full) * 0x0101010101010101ull >> 56);
}

// ---- Atomics ----

template <int kBytes>
struct AtomicWord {
  using Type = u32;
};
template <>
struct AtomicWord<8> {
  using Type = u64;
};

// Sets *place to change(*place), and gives what was there. An element of under 4 bytes is changed within its word.
template <class T, class Change>
AW_DEVICE T change_atomically(T* place, Change change) {
  using Word = typename AtomicWord<sizeof(T)>::Type;
  const int offset = int(reinterpret_cast<u64>(place) % sizeof(Word)), shift = 8 * offset;
  const Word mask = ~Word(0) >> 8 * (sizeof(Word) - sizeof(T)) << shift;
  Word* const word = viewed_as<Word>(viewed_as<char>(place) - offset);
  for (Word seen = *word;;) {
    Word bits = (seen & mask) >> shift;
    T old;
    copy_bytes<sizeof(T)>(&old, &bits);
    const T changed = change(old);
    copy_bytes<sizeof(T)>(&bits, &changed);
    const Word found = atomicCAS(word, seen, (seen & ~mask) | bits << shift);
    if (found == seen) return old;
    seen = found;
  }
}

}  // namespace anywarp
