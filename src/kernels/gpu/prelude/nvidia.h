// NVIDIA's spelling of the primitives. Lane maps are those of mma.m16n8k16 in the PTX manual.
#pragma once

#include "kernels/gpu/dialect.h"
#include "kernels/gpu/prelude/nvidia_bulk.h"
#include "kernels/gpu/prelude/nvidia_group.h"
#include "kernels/gpu/prelude/nvidia_ptx.h"
#include "kernels/gpu/prelude/nvidia_volta.h"

#if AW_USE_MATRIX && __CUDA_ARCH__ < 750
// A V100's operands take twice the registers, and would spill if room were left for more blocks.
#define AW_LAUNCH_BOUNDS(threads, blocks) __launch_bounds__(threads, 1)
#else
#define AW_LAUNCH_BOUNDS(threads, blocks) __launch_bounds__(threads, blocks)
#endif
#define AW_NATIVE_EXP2
#define AW_NATIVE_STREAMING_LOAD
#if __CUDA_ARCH__ >= 800
#define AW_NATIVE_BF16
#define AW_NATIVE_BF16_PAIRS
#endif

namespace anywarp::native {

template <class T>
AW_DEVICE T shuffle_xor(T value, int mask) {
  return __shfl_xor_sync(0xffffffffu, value, mask);
}

template <class T>
AW_DEVICE T shuffle_xor_among(u32 members, T value, int mask) {
  return __shfl_xor_sync(members, value, mask, 32);
}

#if AW_USE_BALLOT
template <class T>
AW_DEVICE u32 ballot(u32 members, T predicate) {
  return __ballot_sync(members, predicate);
}
#endif

#if AW_USE_INT8_DOT
AW_DEVICE int dot_int8(int a, int b, int sum) { return dp4a(a, b, sum); }

#define AW_NATIVE_SELECT_BYTES
AW_DEVICE u32 select_bytes(u32 low, u32 high, u32 indices) {
  return __byte_perm(low, high, __byte_perm(indices | indices >> 4, 0, 0x20));  // it takes an index in each nibble
}
#endif

#if AW_USE_MATRIX && __CUDA_ARCH__ >= 750
#define AW_NATIVE_OPERAND_LOADS

// A tile is two instructions side by side, each 8 columns wide.
struct MatrixUnit {
  using Operand = Words<4>;
  static constexpr int kRows = 2;
  static constexpr int kRun = 2;
  static constexpr int kRowFirstMask = 1;
  static constexpr int kRowEndMask = 4;
  static AW_DEVICE constexpr int row_slot(int i) { return i / 2 % 2; }
  static AW_DEVICE int row(int i) { return lane() / 4 + 8 * row_slot(i); }
  static AW_DEVICE int col(int i) { return i / 4 * 8 + lane() % 4 * 2 + i % 2; }

  static constexpr bool kOperandsAlike = true;
  static constexpr int kOperandRows = 2;
  static AW_DEVICE int operand_row(int slot) { return lane() / 4 + 8 * slot; }
  static AW_DEVICE int right_row(int slot) { return operand_row(slot); }
  static AW_DEVICE int depth_part() { return lane() % 4; }
  static AW_DEVICE constexpr int a_word(int slot, int pair) { return slot + 2 * pair; }
  static AW_DEVICE constexpr int b_word(int slot, int pair) { return 2 * slot + pair; }

  template <class T>
  static AW_DEVICE void multiply(T type, float (&c)[8], const Operand& a, const Operand& b) {
#if __CUDA_ARCH__ >= 800
    mma_m16n8k16(type, c, a, b.word[0], b.word[1]);
    mma_m16n8k16(type, c + 4, a, b.word[2], b.word[3]);
#else  // Turing's instruction is half as deep, and for float16 only
    AW_UNROLL
    for (int half = 0; half < 2; ++half) {
      mma_m16n8k8(type, c, a.word[2 * half], a.word[2 * half + 1], b.word[half]);
      mma_m16n8k8(type, c + 4, a.word[2 * half], a.word[2 * half + 1], b.word[2 + half]);
    }
#endif
  }

#if AW_USE_MATRIX_INT8
  static AW_DEVICE void multiply(i8x2, int (&c)[8], const Operand& a, const Operand& b) {
#if __CUDA_ARCH__ >= 800
    mma_m16n8k32(c, a, b.word[0], b.word[1]);
    mma_m16n8k32(c + 4, a, b.word[2], b.word[3]);
#else
    AW_UNROLL
    for (int i = 0; i < 8; ++i) {
      const int slot = i % 2, right_slot = i / 2 % 2, pair = i / 4;
      mma_m8n8k16(c + 4 * right_slot + 2 * slot, a.word[a_word(slot, pair)], b.word[b_word(right_slot, pair)]);
    }
#endif
  }
#endif
};

// Each group of 8 lanes gives the row addresses of one 8 x 8 quarter of the tile.
struct OperandLoads {
  // `locate(row, col)` gives the address of 8 elements.
  template <class Locate>
  static AW_DEVICE Words<4> a_at(Locate locate) {
    return ldmatrix(locate(lane() % 16, lane() / 16 * 8));
  }
  template <class T>
  static AW_DEVICE Words<4> a(const T* tile, int pitch) {
    return ldmatrix(tile + lane() % 16 * pitch + lane() / 16 * 8);
  }
  template <class T>
  static AW_DEVICE Words<4> b(const T* tile, int pitch) {
    return ldmatrix(tile + (lane() % 8 + lane() / 16 * 8) * pitch + lane() / 8 % 2 * 8);
  }
  template <class T>
  static AW_DEVICE Words<4> a_across(const T* tile, int pitch) {
    return ldmatrix_transposed(tile + (lane() % 8 + lane() / 16 * 8) * pitch + lane() / 8 % 2 * 8);
  }
  template <class T>
  static AW_DEVICE Words<4> b_across(const T* tile, int pitch) {
    return ldmatrix_transposed(tile + lane() % 16 * pitch + lane() / 16 * 8);
  }
  template <class T>
  static AW_DEVICE Words<4> b_chained(const T* tile, int pitch) {
    return b_across(tile, pitch);
  }
};

#endif

}  // namespace anywarp::native
