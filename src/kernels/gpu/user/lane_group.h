// Reductions and scans among neighbouring lanes of a warp, for cub.h and cooperative_groups.h.
#pragma once

#include "kernels/gpu/user/warp_intrinsics.h"

namespace anywarp::user {

// Operands are always combined in the order of their lanes, so an operation need only be associative.
struct LaneGroup {
  int first;  // its lowest lane
  int size;

  // The caller's group, of those into which `size` divides a warp. If it does not divide it, there is only one.
  static AW_DEVICE LaneGroup of(int size) { return {kLanes % size == 0 ? own_lane() & -size : 0, size}; }

  AW_DEVICE int rank() const { return own_lane() - first; }
  AW_DEVICE u32 members() const { return ~0u >> (kLanes - size) << first; }

  // A `source` outside the group gives the caller's own value.
  template <class T>
  AW_DEVICE T value_of(T value, int source) const {
    return aw__shfl_sync(members(), value, first + (source >= 0 && source < size ? source : rank()));
  }

  // Of the first `count` lanes. Only rank 0 gets the result.
  template <class T, class Combine>
  AW_DEVICE T reduce(T value, Combine combine, int count) const {
    for (int step = 1; step < size; step *= 2) {
      const T other = value_of(value, rank() + step);
      if (rank() + step < smaller(count, size)) value = combine(value, other);
    }
    return value;
  }

  template <class T, class Combine>
  AW_DEVICE T inclusive_scan(T value, Combine combine) const {
    for (int step = 1; step < size; step *= 2) {
      const T other = value_of(value, rank() - step);
      if (rank() >= step) value = combine(other, value);
    }
    return value;
  }
};

// Room for elements that may have constructors, which shared memory does not allow.
template <class T, int kCount>
struct Slots {
  alignas(T) char bytes[kCount * sizeof(T)];

  AW_DEVICE T& operator[](int index) { return reinterpret_cast<T*>(bytes)[index]; }
};

}  // namespace anywarp::user
