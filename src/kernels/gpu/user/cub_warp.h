// CUB's operations on two values, and its reductions and scans of a warp.
#pragma once

#include "kernels/gpu/user/lane_group.h"

#define CUB_PTX_WARP_THREADS 32

namespace cub {

struct NullType {};

template <class K, class V>
struct KeyValuePair {
  using Key = K;
  using Value = V;
  K key;
  V value;

  KeyValuePair() = default;
  AW_DEVICE KeyValuePair(const K& key, const V& value) : key(key), value(value) {}
};

#define AW_CUB_OPERATION(name, result)                        \
  struct name {                                               \
    template <class A, class B>                               \
    AW_DEVICE auto operator()(const A& a, const B& b) const { \
      return result;                                          \
    }                                                         \
  };
AW_CUB_OPERATION(Sum, a + b)
AW_CUB_OPERATION(Min, b < a ? b : a)
AW_CUB_OPERATION(Max, b > a ? b : a)
AW_CUB_OPERATION(Equality, a == b)
AW_CUB_OPERATION(ArgMin, b.value < a.value || (b.value == a.value && b.key < a.key) ? b : a)
AW_CUB_OPERATION(ArgMax, b.value > a.value || (b.value == a.value && b.key < a.key) ? b : a)

template <class T, int kSize = 32, int = 0>
struct WarpReduce {
  struct TempStorage {};

  AW_DEVICE explicit WarpReduce(TempStorage&) {}

  template <class Combine>
  AW_DEVICE T Reduce(T value, Combine combine, int count = kSize) const {
    return anywarp::user::LaneGroup::of(kSize).reduce(value, combine, count);
  }
  AW_DEVICE T Sum(T value, int count = kSize) const { return Reduce(value, cub::Sum(), count); }
};

template <class T, int kSize = 32, int = 0>
class WarpScan {
 public:
  struct TempStorage {};

  AW_DEVICE explicit WarpScan(TempStorage&) {}

  AW_DEVICE T Broadcast(T value, int source) const { return lanes().value_of(value, source); }

  template <class Combine>
  AW_DEVICE void InclusiveScan(T value, T& result, Combine combine) const {
    result = lanes().inclusive_scan(value, combine);
  }
  template <class Combine>
  AW_DEVICE void InclusiveScan(T value, T& result, Combine combine, T& total) const {
    InclusiveScan(value, result, combine);
    total = Broadcast(result, kSize - 1);
  }

  template <class Combine>
  AW_DEVICE void ExclusiveScan(T value, T& result, T initial, Combine combine, T& total) const {
    InclusiveScan(value, value, combine, total);
    const T before = Broadcast(value, lanes().rank() - 1);
    result = lanes().rank() == 0 ? initial : T(combine(initial, before));
  }
  template <class Combine>
  AW_DEVICE void ExclusiveScan(T value, T& result, T initial, Combine combine) const {
    T total = value;
    ExclusiveScan(value, result, initial, combine, total);
  }

  template <class... Total>
  AW_DEVICE void InclusiveSum(T value, T& result, Total&... total) const {
    InclusiveScan(value, result, Sum(), total...);
  }
  template <class... Total>
  AW_DEVICE void ExclusiveSum(T value, T& result, Total&... total) const {
    ExclusiveScan(value, result, T{}, Sum(), total...);
  }

 private:
  static AW_DEVICE anywarp::user::LaneGroup lanes() { return anywarp::user::LaneGroup::of(kSize); }
};

}  // namespace cub
