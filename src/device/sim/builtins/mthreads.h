// Moore Threads' builtins. The matrix layouts are mutlass's, in its own notation: each digit of a thread's or a value's
// number has a stride in a column-major matrix.
#pragma once

#include "device/sim/builtins/common.h"

#if __MUSA_ARCH__ >= 310
#include "device/sim/builtins/dp4a.h"
#else
// The form that takes ints is reported to be wrong here, so it is left out. Users' kernels get a char4 of their own.
namespace anywarp::native {
struct alignas(4) char4 {
  signed char x, y, z, w;
};
}  // namespace anywarp::native

inline int __dp4a(anywarp::native::char4 a, anywarp::native::char4 b, int c) {
  return anywarp::sim::add_wrapping(a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w, c);
}
#endif

// Whatever the width, lanes meet in groups of 32.
template <class T>
T __shfl_xor_sync(unsigned members, T value, int mask, int width = 128) {
  return anywarp::sim::shuffle_xor(value, mask, width < 32 ? width : 32, members);
}

inline unsigned __ballot_sync(unsigned members, int predicate) { return anywarp::sim::ballot(predicate) & members; }

namespace anywarp::sim {

struct Digit {
  int size, stride;
};

template <int kDigits>
AW_SIM_INLINE int offset_of(int number, const Digit (&digits)[kDigits]) {
  int offset = 0;
  for (int i = 0; i < kDigits; number /= digits[i++].size) offset += number % digits[i].size * digits[i].stride;
  return offset;
}

AW_SIM_INLINE unsigned short half_word(const int* words, int i) { return unsigned(words[i / 2]) >> i % 2 * 16; }
AW_SIM_INLINE int plus(int bits, float sum) { return __builtin_bit_cast(int, __builtin_bit_cast(float, bits) + sum); }

}  // namespace anywarp::sim

#if __MUSA_ARCH__ == 220

namespace anywarp::sim {

// MP22_32x16_Row for both operands, and MP22_32x32_32b for the result. The 128 threads meet at the block's barrier,
// which asks more than the card does.
AW_SIM_UNCHECKED inline void mma_32x32x16(int* d, const int* a, const int* b, const int* c, bool bfloat16) {
  if (core().thread >= 256) fail("used a matrix instruction in a block larger than the simulator allows for it");
  const int thread = core().thread % 128;
  auto& operands = core().wide_operands[core().thread / 128];
  for (int value = 0; value < 4; ++value) {
    const int at = offset_of(thread, {{4, 64}, {16, 1}, {2, 256}}) + offset_of(value, {{2, 32}, {2, 16}});
    for (int which = 0; which < 2; ++which) {
      const unsigned short bits = half_word(which == 0 ? a : b, value);
      operands[which][at % 32][at / 32] =
          bfloat16 ? __builtin_bit_cast(float, unsigned(bits) << 16) : from_float16(bits);
    }
  }
  wait(kBarrier);
  for (int value = 0; value < 8; ++value) {
    const int at = offset_of(thread, {{8, 32}, {4, 1}, {2, 256}, {2, 4}}) + offset_of(value, {{2, 512}, {4, 8}});
    float sum = 0;
    for (int k = 0; k < 16; ++k) sum += operands[0][at % 32][k] * operands[1][at / 32][k];
    d[value] = plus(c[value], sum);
  }
  wait(kBarrier);
}

}  // namespace anywarp::sim

#define AW_SIM_MP22_MMA(name, bfloat16)                                                                   \
  inline void name(int* d, const int* a, const int* b, const int* c, int w, int x, int y, int z, int one, \
                   int layout) {                                                                          \
    if ((w | x | y | z) != 0 || one != 1 || layout != 1)                                                  \
      anywarp::sim::fail("used a form of mma that is not modelled");                                      \
    anywarp::sim::mma_32x32x16(d, a, b, c, bfloat16);                                                     \
  }
AW_SIM_MP22_MMA(__musa_fmma_m32n32k16_mma, false)
AW_SIM_MP22_MMA(__musa_bfmma_m32n32k16_mma, true)

#elif __MUSA_ARCH__ == 310

template <class T>
AW_SIM_UNCHECKED T __shfl_sync(unsigned, T value, int source, int width = 32) {
  return anywarp::sim::exchange(value)[(anywarp::sim::own_lane() & -width) + source % width];
}

// MP31_MxK, with k as the major dimension, for both operands, and MP31_MxN for the result. Type 2 is float16, and 3
// bfloat16.
AW_SIM_UNCHECKED inline void __musa_wmma_m16n16k16_mma(int* d, const int* a, const int* b, const int* c, int w, int x,
                                                       int y, int saturate, int format, int layout, int type) {
  using namespace anywarp::sim;
  if ((w | x | y | saturate | format) != 0 || layout != 1 || type / 2 != 1)
    fail("used a form of mma that is not modelled");
  Tiles& tiles = core().tiles;
  for (int value = 0; value < 8; ++value) {
    const int at = offset_of(own_lane(), {{4, 32}, {8, 1}}) + offset_of(value, {{2, 16}, {2, 128}, {2, 8}});
    tiles.a[at % 16][at / 16] = half_word(a, value);
    tiles.b[at / 16][at % 16] = half_word(b, value);
  }
  wait(type == 2 ? kFloat16Product : kBFloat16Product);
  for (int value = 0; value < 8; ++value) {
    const int at = offset_of(own_lane(), {{8, 16}, {4, 1}}) + offset_of(value, {{2, 128}, {4, 4}});
    d[value] = plus(c[value], tiles.product[at % 16][at / 16]);
  }
}

#endif
