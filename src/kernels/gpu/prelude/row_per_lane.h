// What the 16 x 16 x 16 instructions of most vendors have in common.
//
// Most of them give a lane one column of the result. With the operands exchanged it gets one row instead, which is
// what a softmax wants, and is how the next product takes its left operand.
#pragma once

#include "kernels/gpu/dialect.h"

namespace anywarp::native {

// A lane holds kDepthShare consecutive k of one row of A, and the same of one column of B.
template <int kDepthShare>
struct RowPerLane {
  using Operand = Words<kDepthShare / 2>;
  static constexpr int kRows = 1;
  static constexpr int kRowFirstMask = 16;
  static constexpr int kRowEndMask = kWarpSize;
  static constexpr bool kConsecutiveDepth = true;
  static AW_DEVICE int group() { return lane() / 16; }
  static AW_DEVICE constexpr int row_slot(int) { return 0; }
  static AW_DEVICE int row(int) { return lane() % 16; }
  static AW_DEVICE int a_row(int) { return lane() % 16; }
  static AW_DEVICE int a_k(int i) { return group() * kDepthShare % 16 + i; }
  static AW_DEVICE int b_col(int) { return lane() % 16; }
  static AW_DEVICE int b_k(int i) { return a_k(i); }

  static constexpr bool kOperandsAlike = true;
  static constexpr int kOperandRows = 1;
  static AW_DEVICE int operand_row(int) { return lane() % 16; }
  static AW_DEVICE int right_row(int) { return lane() % 16; }
  static AW_DEVICE int depth_part() { return group() % (16 / kDepthShare); }
  static AW_DEVICE constexpr int a_word(int, int pair) { return pair; }
  static AW_DEVICE constexpr int b_word(int, int pair) { return pair; }
};

// For a result whose columns are shared out as an operand's k are.
template <int kShare>
struct ConsecutiveColumns : RowPerLane<kShare> {
  static constexpr int kRun = 4;
  static AW_DEVICE int col(int i) { return RowPerLane<kShare>::a_k(i); }
  static AW_DEVICE int chained_k(int k) { return k; }
};

// The compilers' own vectors, which the instructions take.
using Floats4 = float __attribute__((vector_size(16)));
using Floats8 = float __attribute__((vector_size(32)));
using Ints2 = int __attribute__((vector_size(8)));
using Ints4 = int __attribute__((vector_size(16)));
using Ints8 = int __attribute__((vector_size(32)));

template <class To, class From>
AW_DEVICE To reinterpret(const From& from) {
  static_assert(sizeof(To) == sizeof(From), "a cast of bits keeps their number");
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

template <class T, int N, class Sums>
AW_DEVICE void assign(T (&to)[N], Sums from) {
  AW_UNROLL
  for (int i = 0; i < N; ++i) to[i] = from[i];
}

}  // namespace anywarp::native
