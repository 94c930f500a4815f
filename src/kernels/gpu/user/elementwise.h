// How an ElementwiseKernel finds its elements.
#pragma once

#include "kernels/gpu/user/halves.h"

namespace anywarp::user {

// A 16-bit float as CuPy's ElementwiseKernel has it: an expression is computed in float32, and rounded when it is
// stored.
template <class Bits>
struct Widened {
  using Stored = Bits;
  Stored stored;

  Widened() = default;
  template <class T, class = decltype(float(T()))>
  AW_DEVICE Widened(T value) : stored(from_float<Stored>(to_odd_float(value))) {}
  AW_DEVICE operator float() const { return to_float(stored); }
  AW_DEVICE Widened& operator+=(float other) { return *this = *this + other; }
  AW_DEVICE Widened& operator-=(float other) { return *this = *this - other; }
  AW_DEVICE Widened& operator*=(float other) { return *this = *this * other; }
  AW_DEVICE Widened& operator/=(float other) { return *this = *this / other; }
};

// Of a rank of 0: dense and row-major.
template <class T, int kRank>
struct View {
  T* data;
  i64 count;
  i64 sizes[kRank + 1];
  i64 steps[kRank + 1];

  AW_DEVICE i64 size() const { return count; }

  AW_DEVICE T& operator[](i64 index) const {
    if constexpr (kRank == 0) {
      return data[index];
    } else {
      i64 offset = 0;
      AW_UNROLL
      for (int axis = kRank - 1; axis > 0; --axis) {
        const i64 outer = (index | sizes[axis]) >> 32 ? index / sizes[axis] : u32(index) / u32(sizes[axis]);
        offset += (index - outer * sizes[axis]) * steps[axis];
        index = outer;
      }
      return data[offset + index * steps[0]];
    }
  }
};

struct Indexer {
  i64 count;

  AW_DEVICE i64 size() const { return count; }
};

}  // namespace anywarp::user
