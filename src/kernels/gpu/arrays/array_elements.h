// Moving elements of any type between memory and Work, which is a constant of the kernel. float64 is reached only where
// that is Work, so other kernels compile for cards without it.
#pragma once

#include "kernels/shared/array_arguments.h"

namespace anywarp::arrays {

struct Boolean {
  unsigned char byte;
};

template <int kType, class First, class... Rest>
struct Nth : Nth<kType - 1, Rest...> {};
template <class First, class... Rest>
struct Nth<0, First, Rest...> {
  using Type = First;
};

template <int kType>
using Stored = typename Nth<kType, float, f16, bf16, int, Work, signed char, short, Long, unsigned char, u16, u32,
                            ULong, Boolean>::Type;

template <class T>
AW_DEVICE Work widen(T element) {
  if constexpr (kSame<T, f16> || kSame<T, bf16>) {
    return cast_number<Work>(to_float(element));
  } else if constexpr (kSame<T, Boolean>) {
    return element.byte != 0;
  } else {
    return cast_number<Work>(element);
  }
}

template <class T>
AW_DEVICE T narrow(Work value) {
  if constexpr (kSame<T, f16> || kSame<T, bf16>) {
    return from_float<T>(to_single(value));
  } else if constexpr (kSame<T, Boolean>) {
    return {value != 0};
  } else {
    return cast_number<T>(value);
  }
}

template <class T, int N>
struct alignas(N * sizeof(T)) Run {
  T element[N];
};

// These two find the type at run time, by trying each from kType on.
template <int kType = 0>
AW_DEVICE Work load_any(const Elements& from, Long offset) {
  if constexpr (kType < kBoolean) {
    if (from.type != kType) return load_any<kType + 1>(from, offset);
  }
  return widen(static_cast<const Stored<kType>*>(from.data)[offset]);
}

template <int kType = 0>
AW_DEVICE void store_any(const Elements& to, Long offset, Work value) {
  if constexpr (kType < kBoolean) {
    if (to.type != kType) return store_any<kType + 1>(to, offset, value);
  }
  static_cast<Stored<kType>*>(to.data)[offset] = narrow<Stored<kType>>(value);
}

// N elements that lie together, on a boundary of their whole size; or if kRepeated, one element N times.
template <int kType, bool kRepeated = false, int N>
AW_DEVICE void load_elements(Work (&values)[N], const Elements& from, Long offset) {
  if constexpr (kType == kAsGiven) {
    values[0] = from.data ? load_any(from, offset) : from_bits<Work>(from.number);
  } else if constexpr (kType == kNumber) {
    AW_UNROLL
    for (int i = 0; i < N; ++i) values[i] = from_bits<Work>(from.number);
  } else {
    using Loaded = Run<Stored<kType>, kRepeated ? 1 : N>;
    const Loaded run = *reinterpret_cast<const Loaded*>(static_cast<const Stored<kType>*>(from.data) + offset);
    AW_UNROLL
    for (int i = 0; i < N; ++i) values[i] = widen(run.element[kRepeated ? 0 : i]);
  }
}

template <int kType, int N>
AW_DEVICE void store_elements(const Elements& to, Long offset, const Work (&values)[N]) {
  if constexpr (kType == kAsGiven) {
    store_any(to, offset, values[0]);
  } else if constexpr (kSame<Work, float> && (kType == kF16 || kType == kBF16)) {
    store_run(static_cast<Stored<kType>*>(to.data) + offset, values);  // which converts two at a time
  } else {
    Run<Stored<kType>, N> run;
    AW_UNROLL
    for (int i = 0; i < N; ++i) run.element[i] = narrow<Stored<kType>>(values[i]);
    *reinterpret_cast<Run<Stored<kType>, N>*>(static_cast<Stored<kType>*>(to.data) + offset) = run;
  }
}

AW_DEVICE Long global_thread() { return Long(block_x()) * kThreads + thread_index(); }

}  // namespace anywarp::arrays
