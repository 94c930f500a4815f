// What the elementwise kernels that arrays/mapping.py writes are built on.
#pragma once

#include "kernels/gpu/arrays/array_last_places.h"
#include "kernels/gpu/arrays/array_math.h"

namespace anywarp::arrays {

// The elements to visit, and each operand's strides in bytes. The first axis varies fastest.
template <int kRank, int kOperands>
struct Walk {
  Long count;
  Long sizes[kRank];
  Long strides[kOperands][kRank];

  AW_DEVICE void locate(Long (&offsets)[kOperands], Long index) const {
    AW_UNROLL
    for (int n = 0; n < kOperands; ++n) offsets[n] = 0;
    AW_UNROLL
    for (int axis = 0; axis < kRank; ++axis) {
      const Long size = sizes[axis];
      const Long rest = axis == kRank - 1 ? 0 : (index | size) >> 32 == 0 ? u32(index) / u32(size) : index / size;
      AW_UNROLL
      for (int n = 0; n < kOperands; ++n) offsets[n] += (index - rest * size) * strides[n][axis];
      index = rest;
    }
  }
};

// ---- Indices ----

enum OutOfRange { kReport, kWrap, kClamp, kIsOffset };  // the last: the index is an offset already

constexpr Long kNoOffset = -0x7fffffffffffffffLL - 1;

// Moves `offset` along one axis. An index that is out of range gives kNoOffset, and leaves {1, index, size} in `fault`.
AW_DEVICE Long offset_along(Long offset, Long index, Long size, Long stride, Long mode, Long* fault) {
  if (mode == kIsOffset) return index;
  if (ULong(index) >= ULong(size)) {
    if (mode == kReport && (index < -size || index >= size)) {
      fault[0] = 1;
      fault[1] = index;
      fault[2] = size;
      return kNoOffset;
    }
    index = mode == kClamp                ? (index < 0 ? 0 : size - 1)
            : index < 0 && index >= -size ? index + size
                                          : floored(index, size, false);
  }
  return offset == kNoOffset ? offset : offset + index * stride;
}

// ---- Atomics ----

// *to = change(*to), as one step. An element of less than a word is changed within the word around it.
template <class T, class Change>
AW_DEVICE void change_atomically(T* to, Change change) {
  using Word = typename Unsigned<sizeof(T) < 4 ? 4 : sizeof(T)>::Type;
  const int within = int(reinterpret_cast<ULong>(to) % sizeof(Word));
  Word* word = reinterpret_cast<Word*>(reinterpret_cast<char*>(to) - within);
  for (Word seen = *word;;) {
    const auto before = BitsOf<T>(seen >> 8 * within);
    const auto after = same_bits<BitsOf<T>>(change(same_bits<T>(before)));
    const Word found = after == before ? seen : atomicCAS(word, seen, seen ^ Word(before ^ after) << 8 * within);
    if (found == seen) return;
    seen = found;
  }
}

// For 32 bits or more.
template <class T>
AW_DEVICE void add_atomically(T* to, T value) {
  if constexpr (kIsComplex<T>) {
    atomicAdd(&to->re, value.re);
    atomicAdd(&to->im, value.im);
  } else if constexpr (kIsReal<T>) {
    atomicAdd(to, value);
  } else {
    atomicAdd(reinterpret_cast<BitsOf<T>*>(to), BitsOf<T>(value));
  }
}

}  // namespace anywarp::arrays
