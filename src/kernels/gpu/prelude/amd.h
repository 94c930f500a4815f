// AMD's matrix instructions: mfma on CDNA, and the two generations of wmma on RDNA.
#pragma once

#define AW_HAS_DPP
#include "kernels/gpu/prelude/hip.h"

#if defined(__gfx90a__) || defined(__gfx942__)
#define AW_NATIVE_FLOAT_PAIRS
namespace anywarp::native {
using FloatPair = float __attribute__((vector_size(8)));  // one multiply-add takes both
}
#endif

#if AW_USE_MATRIX

namespace anywarp::native {

using Halves8 = _Float16 __attribute__((vector_size(16)));
using Halves16 = _Float16 __attribute__((vector_size(32)));
using Shorts2 = short __attribute__((vector_size(4)));
using Shorts8 = short __attribute__((vector_size(16)));
using Shorts16 = short __attribute__((vector_size(32)));

// wmma reads its operands from every lane, even from those that a branch has switched off. LLVM before 2026 does not
// know that, and may move it, with the code that packs its operands, into the one branch that uses the result. An
// empty volatile statement that takes the result keeps it where all lanes run.
template <class T, class Sums>
AW_DEVICE void assign_in_whole_wave(T (&c)[8], Sums sums) {
#ifdef __clang__  // the simulator's GCC has no such registers
  asm volatile("" : "+v"(sums));
#endif
  assign(c, sums);
}

#if defined(__GFX12__)

struct MatrixUnit : ConsecutiveColumns<8> {
  static AW_DEVICE void multiply(f16, float (&c)[8], const Operand& a, const Operand& b) {
    assign_in_whole_wave(c, __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(
                                reinterpret<Halves8>(b), reinterpret<Halves8>(a), reinterpret<Floats8>(c)));
  }
  static AW_DEVICE void multiply(bf16, float (&c)[8], const Operand& a, const Operand& b) {
    assign_in_whole_wave(c, __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(
                                reinterpret<Shorts8>(b), reinterpret<Shorts8>(a), reinterpret<Floats8>(c)));
  }
#if AW_USE_MATRIX_INT8
  static AW_DEVICE void multiply(i8x2, int (&c)[8], const Operand& a, const Operand& b) {
    AW_UNROLL
    for (int i = 0; i < 4; i += 2) {
      const auto half = [i](const Operand& of) { return Ints2{int(of.word[i]), int(of.word[i + 1])}; };
      assign_in_whole_wave(c, __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(true, half(b), true, half(a),
                                                                               reinterpret<Ints8>(c), false));
    }
  }
#endif
};

#elif defined(__GFX11__)

// Both halves of a wave hold whole operands. One gets the even columns of the result, and the other the odd ones.
struct MatrixUnit : RowPerLane<16> {
  static constexpr int kRun = 1;
  static AW_DEVICE int col(int i) { return 2 * i + group(); }
  static AW_DEVICE int chained_k(int k) { return k % 8 * 2 + k / 8; }

  static AW_DEVICE void multiply(f16, float (&c)[8], const Operand& a, const Operand& b) {
    assign_in_whole_wave(c, __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(
                                reinterpret<Halves16>(b), reinterpret<Halves16>(a), reinterpret<Floats8>(c)));
  }
  static AW_DEVICE void multiply(bf16, float (&c)[8], const Operand& a, const Operand& b) {
    assign_in_whole_wave(c, __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(
                                reinterpret<Shorts16>(b), reinterpret<Shorts16>(a), reinterpret<Floats8>(c)));
  }
#if AW_USE_MATRIX_INT8
  static AW_DEVICE void multiply(i8x2, int (&c)[8], const Operand& a, const Operand& b) {
    AW_UNROLL
    for (int i = 0; i < 8; i += 4) {
      const auto half = [i](const Operand& of) {
        return Ints4{int(of.word[i]), int(of.word[i + 1]), int(of.word[i + 2]), int(of.word[i + 3])};
      };
      assign_in_whole_wave(
          c, __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(true, half(b), true, half(a), reinterpret<Ints8>(c), false));
    }
  }
#endif
};

#else

struct MatrixUnit : ConsecutiveColumns<4> {
#ifdef __gfx908__
  // This chip copies between accumulator registers through an ordinary one, and hipRTC 6.3 can lose the first half of
  // such a copy. Sums that rest in ordinary registers need none.
  template <class T, class Sums>
  static AW_DEVICE void assign(T (&c)[4], Sums sums) {
    asm volatile("" : "+v"(sums));
    native::assign(c, sums);
  }
#endif

  static AW_DEVICE void multiply(f16, float (&c)[4], const Operand& a, const Operand& b) {
    assign(c, __builtin_amdgcn_mfma_f32_16x16x16f16(reinterpret<Halves4>(b), reinterpret<Halves4>(a),
                                                    reinterpret<Floats4>(c), 0, 0, 0));
  }
  static AW_DEVICE void multiply(bf16, float (&c)[4], const Operand& a, const Operand& b) {
#ifdef __gfx908__  // its instruction is half as deep
    AW_UNROLL
    for (int i = 0; i < 2; ++i) {
      assign(c, __builtin_amdgcn_mfma_f32_16x16x8bf16(reinterpret<Shorts2>(b.word[i]), reinterpret<Shorts2>(a.word[i]),
                                                      reinterpret<Floats4>(c), 0, 0, 0));
    }
#else
    assign(c, __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(reinterpret<Shorts4>(b), reinterpret<Shorts4>(a),
                                                        reinterpret<Floats4>(c), 0, 0, 0));
#endif
  }
#if AW_USE_MATRIX_INT8
  static AW_DEVICE void multiply(i8x2, int (&c)[4], const Operand& a, const Operand& b) {
#if defined(__gfx908__) || defined(__gfx90a__)
    AW_UNROLL
    for (int i = 0; i < 2; ++i)
      assign(c, __builtin_amdgcn_mfma_i32_16x16x16i8(int(b.word[i]), int(a.word[i]), reinterpret<Ints4>(c), 0, 0, 0));
#else
    assign(c, __builtin_amdgcn_mfma_i32_16x16x32_i8(reinterpret<long>(b), reinterpret<long>(a), reinterpret<Ints4>(c),
                                                    0, 0, 0));
#endif
  }
#endif
};

#endif

}  // namespace anywarp::native

#endif
