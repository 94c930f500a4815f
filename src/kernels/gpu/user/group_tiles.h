// The layout, operands and product of anywarp.tile on a card whose warps multiply in groups.
#pragma once

#include "kernels/gpu/user/tiles.h"

namespace anywarp {

using GroupUnit = native::GroupUnit;

// Tiled, but the warps of a group take turns at the rows.
template <int kRows, int kCols, int kWarpsDown, int kWarpsAcross>
struct Grouped : Tiled<kRows, kCols, kWarpsDown, kWarpsAcross> {
  using Base = Tiled<kRows, kCols, kWarpsDown, kWarpsAcross>;

  static AW_DEVICE int group() { return warp_index() / GroupUnit::kWarps; }
  static AW_DEVICE int row_warp() { return group() % kWarpsAcross; }
  static AW_DEVICE int top(int of = group()) { return of / kWarpsAcross * Base::kDown * GroupUnit::kRows; }
  static AW_DEVICE int left(int of = group()) { return of % kWarpsAcross * Base::kAcross * kTile; }

  static AW_DEVICE int row_of(int row_slot) {
    return top() + row_slot / Unit::kRows * GroupUnit::kRows + warp_index() % GroupUnit::kWarps * kTile +
           Unit::row(row_slot % Unit::kRows * Unit::kRun);
  }
  static AW_DEVICE int col(int slot) {
    return left() + slot / kTileShare % Base::kAcross * kTile + Unit::col(slot % kTileShare);
  }
};

// All tiles count from one boundary at or after byte `base`, so that they overlap only as planned.
template <class T>
AW_DEVICE T* aligned_tile(int base, int offset) {
  return reinterpret_cast<T*>(GroupUnit::aligned(shared_tile<char>(base)) + offset);
}

template <int kHeight, int kWidth>
AW_DEVICE int permuted(int row, int col) {
  return GroupUnit::Operand<kHeight, kWidth>::offset(row, col);
}

// An operand in shared memory: kLength rows or columns of the product, with the axis of the sum last or first.
template <int kLength, int kDepth, bool kDepthFirst>
class GroupOperand {
 public:
  // From row or column `first` on. With the depth first, that is the start of a panel.
  AW_DEVICE GroupOperand(const void* data, int first)
      : start_(Stored::descriptor(data, kDepthFirst ? 0 : first, kDepthFirst ? first : 0)) {}

  AW_DEVICE u64 at(int index, int k) const {
    return Stored::moved(start_, kDepthFirst ? k : index, kDepthFirst ? index : k);
  }

 private:
  using Stored = GroupUnit::Operand<kDepthFirst ? kDepth : kLength, kDepthFirst ? kLength : kDepth>;
  u64 start_;
};

// How many of `tiles` side by side one instruction takes.
AW_DEVICE constexpr int tiles_at_once(int tiles, int most) {
  return most <= tiles ? most : tiles_at_once(tiles, most / 2);
}

// One step of the sum, for a row of tiles from kFirst on.
template <int kTiles, bool kDepthFirstA, bool kDepthFirstB, bool kAdds, int kFirst = 0, class T, class B>
AW_DEVICE void multiply_row(T type, float* sums, u64 a, const B& b, int k) {
  constexpr int kNow = tiles_at_once(kTiles - kFirst, GroupUnit::kMostCols / kTile);
  GroupUnit::multiply<kDepthFirstA, kDepthFirstB, kAdds, kNow * kTile>(type, sums + kFirst * kTileShare, a,
                                                                       b.at(kFirst * kTile, k));
  if constexpr (kFirst + kNow < kTiles)
    multiply_row<kTiles, kDepthFirstA, kDepthFirstB, kAdds, kFirst + kNow>(type, sums, a, b, k);
}

template <int kTiles, int kFirst = 0, class T, class B>
AW_DEVICE void multiply_held_row(T type, Tile* sums, const Unit::Operand& a, const B& b, int k) {
  constexpr int kNow = tiles_at_once(kTiles - kFirst, GroupUnit::kCols / kTile);
  GroupUnit::multiply_held<kNow, true>(type, sums + kFirst, a, b.at(kFirst * kTile, k));
  if constexpr (kFirst + kNow < kTiles) multiply_held_row<kTiles, kFirst + kNow>(type, sums, a, b, k);
}

// Starts c += a b, or without kAdds c = a b. Until it is committed and awaited, all three must be left alone.
// `group` is GroupUnit::index(), which takes too long to find before each product.
template <class Layout, int kRows, int kCols, int kDepth, bool kDepthFirstA, bool kDepthFirstB, bool kAdds, class T>
AW_DEVICE void start_gemm(float (&c)[Layout::kSlots], const T* a, const T* b, int group) {
  const GroupOperand<kRows, kDepth, kDepthFirstA> left(a, Layout::top(group));
  const GroupOperand<kCols, kDepth, kDepthFirstB> right(b, Layout::left(group));
  GroupUnit::settle(c);
  GroupUnit::resume();
  AW_UNROLL
  for (int i = 0; i < kDepth / kTile * Layout::kDown; ++i) {
    const int k = i / Layout::kDown * kTile, m = i % Layout::kDown;
    float* const sums = c + m * Layout::kAcross * kTileShare;
    const u64 rows = left.at(m * GroupUnit::kRows, k);
    if (kAdds || k > 0) {
      multiply_row<Layout::kAcross, kDepthFirstA, kDepthFirstB, true>(T{}, sums, rows, right, k);
    } else {
      multiply_row<Layout::kAcross, kDepthFirstA, kDepthFirstB, false>(T{}, sums, rows, right, k);
    }
  }
}

// Rounds a fragment to T, as the left operand of start_chained().
template <class T, int kCount>
AW_DEVICE void narrow(Unit::Operand (&held)[kCount], const float (&a)[kCount * kTileShare]) {
  AW_UNROLL
  for (int i = 0; i < kCount; ++i) {
    held[i] = chained<T, /*kFinite=*/false>(reinterpret_cast<const Tile*>(a)[i]);
    GroupUnit::settle(held[i].word);
  }
}

// start_gemm(), for an `a` in registers, of which each warp has whole rows. `b`: [kDepth][kCols].
template <class Layout, int kCols, int kDepth, class T>
AW_DEVICE void start_chained(float (&c)[Layout::kSlots], const Unit::Operand (&a)[kDepth / kTile * Layout::kDown],
                             const T* b) {
  const GroupOperand<kCols, kDepth, true> right(b, 0);
  GroupUnit::settle(c);
  GroupUnit::resume();
  AW_UNROLL
  for (int i = 0; i < kDepth / kTile * Layout::kDown; ++i) {
    const int k = i / Layout::kDown, m = i % Layout::kDown;
    multiply_held_row<Layout::kAcross>(T{}, reinterpret_cast<TilesOf<Layout>&>(c)[m], a[m * (kDepth / kTile) + k],
                                       right, k * kTile);
  }
}

}  // namespace anywarp
