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
  static AW_DEVICE int top() { return group() / kWarpsAcross * Base::kDown * GroupUnit::kRows; }
  static AW_DEVICE int left() { return row_warp() * Base::kAcross * kTile; }

  static AW_DEVICE int row_of(int row_slot) {
    return top() + row_slot / Unit::kRows * GroupUnit::kRows + warp_index() % GroupUnit::kWarps * kTile +
           Unit::row(row_slot % Unit::kRows * Unit::kRun);
  }
  static AW_DEVICE int col(int slot) {
    return left() + slot / kTileShare % Base::kAcross * kTile + Unit::col(slot % kTileShare);
  }
};

template <class T>
AW_DEVICE T* group_tile(int first_byte) {
  return GroupUnit::aligned(shared_tile<T>(first_byte));
}

// For tiles that share memory: all count from one boundary, so that they overlap only as planned.
template <class T>
AW_DEVICE T* aligned_tile(int base, int offset) {
  return reinterpret_cast<T*>(group_tile<char>(base) + offset);
}

template <int kHeight, int kWidth>
AW_DEVICE int permuted(int row, int col) {
  return GroupUnit::Operand<kHeight, kWidth>::offset(row, col);
}

// An operand in shared memory: kLength rows or columns of the product, with the axis of the sum last or first.
template <int kLength, int kDepth, bool kDepthFirst>
AW_DEVICE u64 describe(const void* data, int index, int k) {
  constexpr int kHeight = kDepthFirst ? kDepth : kLength, kWidth = kDepthFirst ? kLength : kDepth;
  return GroupUnit::Operand<kHeight, kWidth>::descriptor(data, kDepthFirst ? k : index, kDepthFirst ? index : k);
}

// Starts c += a b. Until GroupUnit::end(c), all three must be left alone.
template <class Layout, int kRows, int kCols, int kDepth, bool kDepthFirstA, bool kDepthFirstB, class T>
AW_DEVICE void start_gemm(float (&c)[Layout::kSlots], const T* a, const T* b) {
  constexpr int kTilesAtOnce = GroupUnit::kCols / kTile;
  GroupUnit::begin();
  AW_UNROLL
  for (int k = 0; k < kDepth; k += kTile) {
    AW_UNROLL
    for (int tile = 0; tile < Layout::kDown * Layout::kAcross; tile += kTilesAtOnce) {
      const int row = Layout::top() + tile / Layout::kAcross * GroupUnit::kRows;
      const int col = Layout::left() + tile % Layout::kAcross * kTile;
      GroupUnit::multiply<kDepthFirstA, kDepthFirstB>(T{}, c + tile * kTileShare,
                                                      describe<kRows, kDepth, kDepthFirstA>(a, row, k),
                                                      describe<kCols, kDepth, kDepthFirstB>(b, col, k));
    }
  }
  GroupUnit::commit();
}

}  // namespace anywarp
