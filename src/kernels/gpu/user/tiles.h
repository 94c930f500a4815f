// What the source that anywarp.tile writes stands on: layouts of fragments, products, reductions and wide accesses.
//
// A layout spreads kRows x kCols elements over the block's threads. A thread has kSlots of them, in runs of kRun along
// a row, and holds() tells which of its slots lie inside.
#pragma once

#include "kernels/gpu/tile.h"
#include "kernels/gpu/user/bytes.h"

namespace anywarp {

using u64 = unsigned long long;

// ---- Layouts ----

// Each row is shared by kRowThreads neighbours, a power of two.
template <int kRows, int kCols, int kRunLength, int kRowThreads>
struct Spread {
  static constexpr int kRun = kRunLength;
  static constexpr int kGroups = kThreads / kRowThreads;
  static constexpr int kRowSlots = (kRows + kGroups - 1) / kGroups;
  static constexpr int kColSlots = (kCols / kRun + kRowThreads - 1) / kRowThreads * kRun;
  static constexpr int kSlots = kRowSlots * kColSlots;
  static constexpr int kRowWarps = (kRowThreads + kWarpSize - 1) / kWarpSize;
  static constexpr int kFirstMask = 1;
  static constexpr int kEndMask = kRowThreads / kRowWarps;

  static AW_DEVICE constexpr int row_slot(int slot) { return slot / kColSlots; }
  static AW_DEVICE int row_of(int row_slot) { return int(threadIdx.x / kRowThreads) + row_slot * kGroups; }
  static AW_DEVICE int col(int slot) {
    return (int(threadIdx.x % kRowThreads) + slot % kColSlots / kRun * kRowThreads) * kRun + slot % kRun;
  }
  static AW_DEVICE int row_warp() { return warp_index() % kRowWarps; }
  static AW_DEVICE bool holds_row(int row_slot) {
    return (row_slot + 1) * kGroups <= kRows || row_of(row_slot) < kRows;
  }
  static AW_DEVICE bool holds(int slot) {
    return holds_row(row_slot(slot)) && (kColSlots * kRowThreads == kCols || col(slot) < kCols);
  }
};

// As the card's matrix instructions want it. kWarpsDown x kWarpsAcross warps each have kDown x kAcross tiles.
template <int kRows, int kCols, int kWarpsDown, int kWarpsAcross>
struct Tiled {
  static constexpr int kRun = Unit::kRun;
  static constexpr int kDown = kRows / kTile / kWarpsDown;
  static constexpr int kAcross = (kCols + kTile - 1) / kTile / kWarpsAcross;
  static constexpr int kRowSlots = kDown * Unit::kRows;
  static constexpr int kSlots = kDown * kAcross * kTileShare;
  static constexpr int kRowWarps = kWarpsAcross;
  static constexpr int kFirstMask = Unit::kRowFirstMask;
  static constexpr int kEndMask = Unit::kRowEndMask;
  static constexpr int kUsedWarps = kWarpsDown * kWarpsAcross;

  static AW_DEVICE int row_warp() { return warp_index() % kWarpsAcross; }
  static AW_DEVICE int top() { return warp_index() / kWarpsAcross % kWarpsDown * kDown * kTile; }
  static AW_DEVICE int left() { return row_warp() * kAcross * kTile; }

  static AW_DEVICE constexpr int row_slot(int slot) {
    return slot / (kAcross * kTileShare) * Unit::kRows + Unit::row_slot(slot % kTileShare);
  }
  static AW_DEVICE int row_of(int row_slot) {
    return top() + row_slot / Unit::kRows * kTile + Unit::row(row_slot % Unit::kRows * kRun);
  }
  static AW_DEVICE int col(int slot) {
    return left() + slot / kTileShare % kAcross * kTile + Unit::col(slot % kTileShare);
  }
  static AW_DEVICE bool holds_row(int) { return kUsedWarps * kWarpSize == kThreads || warp_index() < kUsedWarps; }
  static AW_DEVICE bool holds(int slot) { return holds_row(0) && (kCols % kTile == 0 || col(slot) < kCols); }
};

// Of the threads that share a row, the one that writes what they all know.
template <class Layout>
AW_DEVICE bool leads_row() {
  return Layout::row_warp() == 0 && (lane() & (Layout::kEndMask - Layout::kFirstMask)) == 0;
}

// ---- Numbers ----

template <class T>
AW_DEVICE T least(T a, T b) {
  if constexpr (kSame<T, float>) return fminf(a, b);
  return b < a || a != a ? b : a;
}
template <class T>
AW_DEVICE T greatest(T a, T b) {
  if constexpr (kSame<T, float>) return fmaxf(a, b);
  return b > a || a != a ? b : a;
}

// As in Python, but a divisor of 0 gives 0.
template <class T>
AW_DEVICE T floor_divide(T a, T b) {
  if (b == 0 || (T(-1) < 0 && b == T(-1))) return a * b;
  return a / b - T(a % b != 0 && (a < 0) != (b < 0));
}
template <class T>
AW_DEVICE T floor_remainder(T a, T b) {
  return b == 0 ? 0 : a - floor_divide(a, b) * b;
}

template <class Stored>
AW_DEVICE float rounded(float value) {
  return to_float(from_float<Stored>(value));
}

// ---- Memory ----

template <class T, int N>
struct alignas(sizeof(T) * N >= 16 ? 16 : sizeof(T) * N) Run {
  T at[N];
};

template <int N, class T>
AW_DEVICE Run<T, N> load_wide(const T* from, bool valid = true) {
  Run<T, N> run = {};
  if (valid) {
    const Run<T, N> loaded = *reinterpret_cast<const Run<T, N>*>(from);
    AW_UNROLL
    for (int i = 0; i < N; ++i) run.at[i] = loaded.at[i];
  }
  return run;
}

template <int N, class T>
AW_DEVICE void store_wide(T* to, const Run<T, N>& run) {
  *reinterpret_cast<Run<T, N>*>(to) = run;
}

template <class T>
AW_DEVICE T* shared_tile(int first_byte) {
  return reinterpret_cast<T*>(reinterpret_cast<char*>(aw_dynamic_shared) + first_byte);
}

// Renumbers the blocks so that they run in bands of kBand along `slow`.
template <int kBand>
AW_DEVICE void take_band_order(int& fast, int& slow, int flat, int fast_size, int slow_size) {
  const int first = flat / (kBand * fast_size) * kBand, height = smaller(kBand, slow_size - first);
  fast = (flat - first * fast_size) / height;
  slow = first + (flat - first * fast_size) % height;
}

// ---- Reductions ----

template <class T>
AW_DEVICE T shuffle_any(T value, int mask) {
  int words[sizeof(T) / 4];
  copy_bytes<sizeof(T)>(words, &value);
  for (int& word : words) word = shuffle_xor(word, mask);
  copy_bytes<sizeof(T)>(&value, words);
  return value;
}

// Every thread of a row gets its result. `scratch`: [rows][kRowWarps] in shared memory, if several warps share a row.
template <class Layout, class T, class Combine>
AW_DEVICE void reduce_rows(T (&result)[Layout::kRowSlots], const T (&tile)[Layout::kSlots], T neutral, T* scratch,
                           Combine combine) {
  AW_UNROLL
  for (int row = 0; row < Layout::kRowSlots; ++row) result[row] = neutral;
  AW_UNROLL
  for (int slot = 0; slot < Layout::kSlots; ++slot) {
    if (Layout::holds(slot)) result[Layout::row_slot(slot)] = combine(result[Layout::row_slot(slot)], tile[slot]);
  }
  AW_UNROLL
  for (int mask = Layout::kFirstMask; mask < Layout::kEndMask; mask *= 2) {
    AW_UNROLL
    for (T& own : result) own = combine(own, shuffle_any(own, mask));  // the rows hide each other's waits
  }
  if constexpr (Layout::kRowWarps > 1) {
    const bool first_of_warp = (lane() & (Layout::kEndMask - Layout::kFirstMask)) == 0;
    AW_UNROLL
    for (int row = 0; row < Layout::kRowSlots; ++row) {
      if (first_of_warp && Layout::holds_row(row))
        scratch[Layout::row_of(row) * Layout::kRowWarps + Layout::row_warp()] = result[row];
    }
    barrier();
    AW_UNROLL
    for (int row = 0; row < Layout::kRowSlots; ++row) {
      result[row] = neutral;
      for (int warp = 0; warp < Layout::kRowWarps && Layout::holds_row(row); ++warp)
        result[row] = combine(result[row], scratch[Layout::row_of(row) * Layout::kRowWarps + warp]);
    }
    barrier();
  }
}

// ---- Products ----

template <int kPitchElements, class T>
AW_DEVICE SharedOperand<kPitchElements, false, T> depth_last(const T* data) {
  return {data};
}
template <int kPitchElements, class T>
AW_DEVICE SharedOperand<kPitchElements, true, T> depth_first(const T* data) {
  return {data};
}

template <class Layout>
using TilesOf = Tile[Layout::kDown][Layout::kAcross];

// c += a b. The sums are int for operands of i8x2, which only a matrix unit takes, and whose depth counts pairs.
template <class Layout, int kDepth, class Total, class A, class B>
AW_DEVICE void gemm(Total (&c)[Layout::kSlots], A a, B b) {
  struct Sums {
    Total share[kTileShare];
  };
  multiply_operands<kDepth>(reinterpret_cast<Sums(&)[Layout::kDown][Layout::kAcross]>(c), A{a.at(Layout::top(), 0)},
                            B{b.at(Layout::left(), 0)});
}

// The same for an `a` in registers, of which each warp has whole rows. `b`: [depth][kPitch].
template <class Layout, class LayoutOfA, class T>
AW_DEVICE void gemm_chained(float (&c)[Layout::kSlots], const float (&a)[LayoutOfA::kSlots], const T* b) {
  multiply_chained(reinterpret_cast<TilesOf<Layout>&>(c), reinterpret_cast<const TilesOf<LayoutOfA>&>(a), b);
}

}  // namespace anywarp
