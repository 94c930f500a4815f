// How an ElementwiseKernel finds its elements.
#pragma once

#include "kernels/gpu/user/arguments.h"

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

// Sizes and strides in bytes. They are `long` because users take them as ptrdiff_t.
template <int kRank>
struct Axes {
  long sizes[kRank + 1];
  long steps[kRank + 1];

  // Calls `visit(axis, position)` for the element that is `index` in row-major order.
  template <class Visit>
  AW_DEVICE void locate(i64 index, Visit visit) const {
    AW_UNROLL
    for (int axis = kRank - 1; axis > 0; --axis) {
      const i64 outer = (index | sizes[axis]) >> 32 ? index / sizes[axis] : u32(index) / u32(sizes[axis]);
      visit(axis, index - outer * sizes[axis]);
      index = outer;
    }
    visit(0, index);
  }

  AW_DEVICE i64 offset_of(i64 index) const {
    i64 offset = 0;
    if constexpr (kRank > 0) locate(index, [&](int axis, i64 position) { offset += position * steps[axis]; });
    return offset;
  }
};

template <class T>
AW_DEVICE T& element_at(T* data, i64 bytes) {
  return *(T*)((const char*)data + bytes);
}

// An array, as CuPy's CArray. Axes are merged unless the kernel's text asks for them. kDense: contiguous and row-major.
template <class T, int kRank, int kDense>
struct View {
  static constexpr int ndim = kRank;

  T* data;
  i64 count;
  Axes<kRank> axes;

  AW_DEVICE i64 size() const { return count; }
  AW_DEVICE const long* shape() const { return axes.sizes; }
  AW_DEVICE const long* strides() const { return axes.steps; }

  AW_DEVICE T& operator[](i64 index) const { return kDense ? data[index] : element_at(data, axes.offset_of(index)); }

  // By a position on each axis.
  template <class Position>
  AW_DEVICE T& operator[](const Position* positions) const {
    i64 offset = 0;
    for (int axis = 0; axis < kRank; ++axis) offset += positions[axis] * axes.steps[axis];
    return element_at(data, offset);
  }
};

// The shape that a kernel loops over.
template <int kRank>
struct Indexer {
  i64 count;
  Axes<kRank> axes;

  // The user's `_ind`.
  struct Cursor {
    static constexpr int ndim = kRank;

    const Indexer& whole;
    long positions[kRank + 1];

    AW_DEVICE i64 size() const { return whole.count; }
    AW_DEVICE const long* get() const { return positions; }
    AW_DEVICE void set(i64 index) {
      whole.axes.locate(index, [&](int axis, i64 position) { positions[axis] = position; });
    }
  };

  AW_DEVICE Cursor cursor() const { return {*this, {}}; }
};

}  // namespace anywarp::user
