// The V100's matrix instruction, for float16 only. Lane maps are those of mma.m8n8k4 in the PTX manual.
#pragma once

#include "kernels/gpu/prelude/nvidia_ptx.h"

#if AW_USE_MATRIX && __CUDA_ARCH__ < 750
#define AW_NATIVE_CHAINED

namespace anywarp::native {

// One instruction makes four 8 x 8 x 4 products, each by the lanes that agree in bits 2 and 3. We give each a quarter
// of the tile: bit 3 chooses the rows, and bit 2 the columns. A lane holds one whole row of A and one column of B.
struct MatrixUnit {
  using Operand = Words<8>;
  static constexpr int kRows = 2;
  static constexpr int kRun = 2;
  static constexpr int kRowFirstMask = 2;
  static constexpr int kRowEndMask = 8;
  static AW_DEVICE constexpr int row_slot(int i) { return i / 2 % 2; }
  static AW_DEVICE int row(int i) { return (lane() & 8) + lane() / 16 * 4 + (lane() & 1) + (i & 2); }
  static AW_DEVICE int col(int i) { return (lane() & 4) * 2 + (i & 4) + (lane() & 2) + (i & 1); }

  static constexpr bool kConsecutiveDepth = true;
  static AW_DEVICE int a_row(int) { return (lane() & 8) + lane() / 16 * 4 + lane() % 4; }
  static AW_DEVICE int a_k(int i) { return i; }
  static AW_DEVICE int b_col(int) { return (lane() & 4) * 2 + lane() / 16 * 4 + lane() % 4; }
  static AW_DEVICE int b_k(int i) { return i; }
  static AW_DEVICE int chained_k(int k) { return k; }

  static constexpr bool kOperandsAlike = true;
  static constexpr int kOperandRows = 1;
  static AW_DEVICE int operand_row(int) { return a_row(0); }
  static AW_DEVICE int right_row(int) { return b_col(0); }
  static AW_DEVICE int depth_part() { return 0; }
  static AW_DEVICE constexpr int a_word(int, int pair) { return pair; }
  static AW_DEVICE constexpr int b_word(int, int pair) { return pair; }

  // Neighbours in bit 1 swap rows, so that each has eight columns of its own row. Those in bit 2 then share them.
  template <class Pack>
  static AW_DEVICE Operand chained(const float (&share)[8], Pack pack) {
    const bool lower = (lane() & 2) != 0, right = (lane() & 4) != 0;
    Operand operand;
    AW_UNROLL
    for (int half = 0; half < 2; ++half) {
      const u32 top = pack(share[4 * half], share[4 * half + 1]),
                bottom = pack(share[4 * half + 2], share[4 * half + 3]);
      const u32 swapped = __shfl_xor_sync(0xffffffffu, lower ? top : bottom, 2);
      const u32 own[2] = {lower ? swapped : top, lower ? bottom : swapped};
      AW_UNROLL
      for (int i = 0; i < 2; ++i) {
        const u32 other = __shfl_xor_sync(0xffffffffu, own[i], 4);
        operand.word[2 * half + i] = right ? other : own[i];
        operand.word[4 + 2 * half + i] = right ? own[i] : other;
      }
    }
    return operand;
  }

  static AW_DEVICE void multiply(f16, float (&c)[8], const Operand& a, const Operand& b) {
    AW_UNROLL
    for (int i = 0; i < 8; i += 2) mma_m8n8k4(c, a.word[i], a.word[i + 1], b.word[i], b.word[i + 1]);
  }
};

}  // namespace anywarp::native

#endif
