// What the array kernels take, on a GPU and on the CPU alike. Written in the GPU dialect.
//
// A kernel computes in one type, its Work, and converts elements as it loads and stores them. Sizes are never
// constants.
#pragma once

#ifndef AW_DEVICE
#include <cmath>
#define AW_DEVICE inline
#endif

// Here x == x tests for NaN.
// NOLINTBEGIN(misc-redundant-expression)
namespace anywarp::arrays {

using Long = long long;
using ULong = unsigned long long;

// The values of DType.
enum ElementType { kF32, kF16, kBF16, kI32, kF64, kI8, kI16, kI64, kU8, kU16, kU32, kU64, kBoolean };

// In place of a kernel's constant: the arguments tell. One such kernel serves every function and type, for small
// arrays.
constexpr int kAsGiven = -1;
// In place of an operand's type: it is a number.
constexpr int kNumber = -2;

template <class Work>
constexpr bool kIsReal = static_cast<Work>(0.5F) != 0;

// Numbers travel as the bytes of a Work.
template <class Work>
AW_DEVICE Work from_bits(ULong bits) {
  const union {
    ULong bits;
    Work value;
  } both = {bits};
  return both.value;
}

template <class To, class From>
AW_DEVICE To cast_number(From value) {
  if constexpr (kIsReal<From> && !kIsReal<To>) {
    // C++ leaves a float beyond To's range undefined. Every device gives what NumPy does on x86-64: the least int32 or
    // int64, wrapped to To.
    constexpr bool kSigned = static_cast<To>(-1) < 1;
    if constexpr (sizeof(To) < 4 || (sizeof(To) == 4 && kSigned)) {
      return static_cast<To>(value >= -0x1p31F && value < 0x1p31F ? static_cast<int>(value) : -0x7fffffff - 1);
    } else {
      if (!kSigned && sizeof(To) == 8 && value >= 0x1p63F) return value < 0x1p64F ? static_cast<To>(value) : 0;
      return static_cast<To>(value >= -0x1p63F && value < 0x1p63F ? static_cast<Long>(value)
                                                                  : -0x7fffffffffffffffLL - 1);
    }
  } else {
    return static_cast<To>(value);
  }
}

// On the way to a 16-bit float. An inexact result is made odd, so that rounding again is as good as rounding once.
template <class Work>
AW_DEVICE float to_single(Work value) {
  union {  // NOLINT(misc-const-correctness): changed for some types
    float value;
    unsigned bits;
  } single = {static_cast<float>(value)};
  if constexpr (kIsReal<Work> && sizeof(Work) == 8) {
    const Work rounded = single.value;
    if (rounded != value && value == value && single.bits % 2 == 0)
      single.bits += (value < 0 ? rounded > value : rounded < value) ? 1 : -1;
  }
  return single.value;
}

constexpr int kMaxAxes = 8;

// The elements to visit, as at least one axis. The first varies fastest.
struct Axes {
  Long count;
  Long sizes[kMaxAxes];
  int rank;
};

struct Strides {
  Long of[kMaxAxes];
};

// Where element `index` lies in each of N operands. A kRank of kAsGiven takes that of `axes`.
template <int kRank, int N>
AW_DEVICE void locate(Long (&offsets)[N], const Axes& axes, const Strides (&strides)[N], Long index) {
  const int last = (kRank == kAsGiven ? axes.rank : kRank) - 1;
  for (int i = 0; i < N; ++i) offsets[i] = 0;
  for (int axis = 0; axis < last; ++axis) {
    const Long size = axes.sizes[axis];
    const Long rest =
        (index | size) >> 32 == 0 ? static_cast<unsigned>(index) / static_cast<unsigned>(size) : index / size;
    for (int i = 0; i < N; ++i) offsets[i] += (index - rest * size) * strides[i].of[axis];
    index = rest;
  }
  for (int i = 0; i < N; ++i) offsets[i] += index * strides[i].of[last];
}

struct Elements {
  void* data;  // null: `number` everywhere
  ULong number;
  int type;
};

struct MapArguments {
  Elements operands[4];  // the result, then the inputs
  Strides strides[4];
  Axes axes;
  int function;
};

// Each result folds `folded`, in pieces of `span`. With several pieces, the results are partial: [pieces][results] of
// Work, in the order of `kept`, and a second pass folds those.
struct ReduceArguments {
  Elements out;
  Elements in;
  Long* partial_places;  // of argmin and argmax: written by the first pass of two, and read by the second
  Axes kept;
  Strides kept_strides[2];  // of `in` and `out`
  Axes folded;
  Strides folded_strides[1];
  Long span;
  ULong identity;
  int reduction;
  Long divisor;  // of a mean; otherwise 1
  int depth;     // on a GPU: the threads that share a result
  bool along;    // elements that are folded together lie closer than those of neighbouring results
  bool partial;
};

struct GenerateArguments {
  Elements out;
  Long count;
  int generator;
  ULong start;  // of a range, as Work; or the counter of the first random number
  ULong step;   // or the seed
};

// Finds the last of equal offsets. `slots` is a hash table, zeroed before, with room for twice `count` entries. An
// entry is 1 + the last place that holds some offset.
struct LastPlaces {
  const Long* offsets;
  unsigned* slots;
  Long count;
  int slot_bits;  // log2 of the table's size
  bool filling;   // this launch fills the table, and moves no element
};

// listed[i] = table[i + offsets[i]], or the other way round; each by its own strides.
struct IndexedArguments {
  void* listed;
  void* table;
  const Long* offsets;
  Strides strides[3];
  Axes axes;
  int bytes;  // of an element
  bool to_table;
  LastPlaces last;  // on a GPU, if it has slots: of equal offsets, only the last writes
};

// Matrices whose rows lie together in `out` and whose columns do in `in`.
struct TransposeArguments {
  void* out;
  const void* in;
  Long rows;
  Long cols;
  Long out_pitch;
  Long in_pitch;
  Axes batch;
  Strides strides[2];
};

// out: dense [batch, rows, cols] = a: [batch, rows, depth] times the transpose of b: [batch, cols, depth].
struct ProductArguments {
  Elements out;
  Elements a;
  Elements b;
  Long rows;
  Long cols;
  Long depth;
  Long pitches[2];  // from row to row of a and b
  Long steps[2];    // along the depth
  Axes batch;
  Strides strides[2];
};

}  // namespace anywarp::arrays
// NOLINTEND(misc-redundant-expression)
