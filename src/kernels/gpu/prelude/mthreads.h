// Moore Threads' spelling of the primitives. The lane maps of its matrix instructions are those of mutlass.
#pragma once

#if AW_USE_HALF
#include <musa_fp16.h>

#include "kernels/gpu/prelude/half_type.h"
#endif
#include "kernels/gpu/prelude/row_per_lane.h"

#define AW_LAUNCH_BOUNDS(threads, blocks) __launch_bounds__(threads)

namespace anywarp::native {

#if AW_USE_SHUFFLE
// Shuffles act on groups of 32, also on cards that report warps of 128.
template <class T>
AW_DEVICE T shuffle_xor(T value, int mask) {
  return __shfl_xor_sync(0xffffffffu, value, mask, kWarpSize);
}

template <class T>
AW_DEVICE T shuffle_xor_among(u32 members, T value, int mask) {
  return __shfl_xor_sync(members, value, mask, 32);
}
#endif

#if AW_USE_BALLOT
template <class T>
AW_DEVICE u32 ballot(u32 members, T predicate) {
  return __ballot_sync(members, predicate);
}
#endif

#if AW_USE_INT8_DOT
// Before mp_31, the form that takes ints gives wrong results.
AW_DEVICE int dot_int8(int a, int b, int sum) {
#if __MUSA_ARCH__ >= 310
  return __dp4a(a, b, sum);
#else
  return __dp4a(reinterpret<char4>(a), reinterpret<char4>(b), sum);
#endif
}
#endif

// Both instructions give a lane four rows and two columns of the result. We exchange the operands, to get two rows.
struct TwoRowsPerLane {
  static constexpr int kRows = 2;
  static constexpr int kRun = 1;
  static constexpr int kRowFirstMask = 8;
  static constexpr int kRowEndMask = 32;
  static AW_DEVICE constexpr int row_slot(int i) { return i % 2; }
  static AW_DEVICE int row(int i) { return lane() % 8 + i % 2 * 8; }
  static AW_DEVICE int col(int i) { return lane() / 8 + i / 2 * 4; }
};

template <int N>
struct Registers {
  int value[N];
};

constexpr int kBothAlongDepth = 1;  // of the four layouts of the operands

#if AW_USE_MATRIX
// mp_31 multiplies 16 x 16 x 16 by one warp. The order of k does not change a dot product, so a lane takes four
// consecutive k of both operands, where the instruction would call them 2 t, 2 t + 1, 2 t + 8 and 2 t + 9.
#define AW_NATIVE_CHAINED
struct MatrixUnit : TwoRowsPerLane {
  using Operand = Words<4>;
  static constexpr bool kConsecutiveDepth = true;
  static AW_DEVICE int a_row(int i) { return operand_row(i / 4); }
  static AW_DEVICE int a_k(int i) { return 4 * depth_part() + i % 4; }
  static AW_DEVICE int b_col(int i) { return a_row(i); }
  static AW_DEVICE int b_k(int i) { return a_k(i); }
  static AW_DEVICE int chained_k(int k) { return k / 4 + k % 4 * 4; }

  static constexpr bool kOperandsAlike = true;
  static constexpr int kOperandRows = 2;
  static AW_DEVICE int operand_row(int slot) { return lane() / 4 + 8 * slot; }
  static AW_DEVICE int right_row(int slot) { return operand_row(slot); }
  static AW_DEVICE int depth_part() { return lane() % 4; }
  static AW_DEVICE constexpr int a_word(int slot, int pair) { return 2 * slot + pair; }
  static AW_DEVICE constexpr int b_word(int slot, int pair) { return 2 * slot + pair; }

  // Lane 4 g + t needs what lane 8 t + g has of a result.
  template <class Pack>
  static AW_DEVICE Operand chained(const float (&share)[8], Pack pack) {
    Operand operand;
    AW_UNROLL
    for (int word = 0; word < 4; ++word) {
      const int first = word / 2 + word % 2 * 4;
      const int own = int(pack(share[first], share[first + 2]));
      operand.word[word] = u32(__shfl_sync(0xffffffffu, own, lane() % 4 * 8 + lane() / 4, 32));
    }
    return operand;
  }

  template <class T>
  static AW_DEVICE void multiply(T, float (&c)[8], const Operand& a, const Operand& b) {
    constexpr int kType = kSame<T, f16> ? 2 : 3;
    const auto left = reinterpret<Registers<4>>(b), right = reinterpret<Registers<4>>(a);
    auto sums = reinterpret<Registers<8>>(c);
    __musa_wmma_m16n16k16_mma(sums.value, left.value, right.value, sums.value, 0, 0, 0, 0, 0, kBothAlongDepth, kType);
    __builtin_memcpy(c, sums.value, sizeof sums);
  }
};
#endif

#if AW_USE_BLOCK_MATRIX
// mp_22 multiplies 32 x 32 x 16 by 128 threads. We feed it so that each of our four warps gets a whole tile: warp w
// that of half w % 2 of A and half w / 2 of B. A thread gives two k of two rows of each operand, one word for each row.
struct BlockUnit : TwoRowsPerLane {
  static AW_DEVICE int place() { return thread_index() / 4 % 16; }
  static AW_DEVICE int k() { return thread_index() % 4 * 2 + thread_index() / 64 % 2 * 8; }
  static AW_DEVICE int a_half() { return place() / 8; }
  static AW_DEVICE int a_row(int word) { return place() % 8 + 8 * word; }
  static AW_DEVICE int b_half() { return place() / 4 % 2; }
  static AW_DEVICE int b_row(int word) { return place() % 4 + place() / 8 * 4 + 8 * word; }

  template <class T>
  static AW_DEVICE void multiply(T, float (&c)[8], const Words<2>& a, const Words<2>& b) {
    const auto left = reinterpret<Registers<2>>(b), right = reinterpret<Registers<2>>(a);
    auto sums = reinterpret<Registers<8>>(c);
    if constexpr (kSame<T, f16>) {
      __musa_fmma_m32n32k16_mma(sums.value, left.value, right.value, sums.value, 0, 0, 0, 0, 1, kBothAlongDepth);
    } else {
      __musa_bfmma_m32n32k16_mma(sums.value, left.value, right.value, sums.value, 0, 0, 0, 0, 1, kBothAlongDepth);
    }
    __builtin_memcpy(c, sums.value, sizeof sums);
  }
};
#endif

}  // namespace anywarp::native
