// CUDA's half2 and nv_bfloat162, computed one half at a time, and atomicAdd for all four 16-bit types.
#pragma once

#include "kernels/gpu/user/intrinsics.h"

namespace anywarp::user {

template <class N>
struct alignas(4) Pair {
  N x, y;  // x is the low half

  Pair() = default;
  AW_DEVICE Pair(N low, N high) : x(low), y(high) {}
  AW_DEVICE Pair operator+() const { return *this; }
  AW_DEVICE Pair operator-() const { return {-x, -y}; }
};

// clang-format off
#define AW_PAIR_ARITHMETIC(op, assign)                                                  \
  template <class N>                                                                    \
  AW_DEVICE Pair<N> operator op(Pair<N> a, Pair<N> b) { return {a.x op b.x, a.y op b.y}; } \
  template <class N>                                                                    \
  AW_DEVICE Pair<N>& operator assign(Pair<N>& a, Pair<N> b) { return a = a op b; }
AW_PAIR_ARITHMETIC(+, +=) AW_PAIR_ARITHMETIC(-, -=) AW_PAIR_ARITHMETIC(*, *=) AW_PAIR_ARITHMETIC(/, /=)

// True only if it is for both halves, even for !=.
#define AW_PAIR_COMPARISON(op) \
  template <class N>           \
  AW_DEVICE bool operator op(Pair<N> a, Pair<N> b) { return a.x op b.x && a.y op b.y; }
AW_PAIR_COMPARISON(==) AW_PAIR_COMPARISON(!=) AW_PAIR_COMPARISON(<)
AW_PAIR_COMPARISON(<=) AW_PAIR_COMPARISON(>) AW_PAIR_COMPARISON(>=)
    // clang-format on

    // Returns the bits that were there. Few cards exchange 16 bits atomically, so this takes the word around them.
    AW_DEVICE u16 compare_and_swap(u16* address, u16 expected, u16 value) {
#ifdef AW_COMPARE_AND_SWAP_16
  return AW_COMPARE_AND_SWAP_16(address, expected, value);
#else
  const int shift = reinterpret_cast<unsigned long long>(address) % 4 * 8;
  u32* word = reinterpret_cast<u32*>(address - shift / 16);
  for (u32 seen = (*word & ~(0xffffu << shift)) | u32(expected) << shift;;) {
    const u32 found = atomicCAS(word, seen, seen ^ u32(expected ^ value) << shift);
    if (found == seen || u16(found >> shift) != expected) return u16(found >> shift);
    seen = found;
  }
#endif
}
AW_DEVICE u32 compare_and_swap(u32* address, u32 expected, u32 value) { return atomicCAS(address, expected, value); }

template <class Bits, class T>
AW_DEVICE T add_atomically(void* address, T value) {
  for (Bits seen = *static_cast<Bits*>(address);;) {
    const T old = bit_cast<T>(seen);
    const Bits found = compare_and_swap(static_cast<Bits*>(address), seen, bit_cast<Bits>(old + value));
    if (found == seen) return old;
    seen = found;
  }
}

}  // namespace anywarp::user

using aw_half2 = anywarp::user::Pair<aw_half>;
using aw_bfloat162 = anywarp::user::Pair<aw_bfloat16>;

template <class T, class N = anywarp::user::NarrowOf<T>>
AW_DEVICE N atomicAdd(T* address, anywarp::user::NarrowOf<T> value) {
  return anywarp::user::add_atomically<anywarp::u16>(address, value);
}
template <class N>
AW_DEVICE anywarp::user::Pair<N> atomicAdd(anywarp::user::Pair<N>* address, anywarp::user::Pair<N> value) {
  return anywarp::user::add_atomically<anywarp::u32>(address, value);
}

// `name` applies the function `each` to the low halves of its arguments, and to the high ones.
#define AW_OF_PAIRS(name, each)                                                                            \
  template <class N, class... More>                                                                        \
  AW_DEVICE anywarp::user::Pair<N> aw##name(anywarp::user::Pair<N> a, anywarp::user::Pair<More>... more) { \
    return {aw##each(a.x, more.x...), aw##each(a.y, more.y...)};                                           \
  }
#define AW_PAIR_OPERATION(name)      \
  AW_OF_PAIRS(name##2, name)         \
  AW_OF_PAIRS(name##2_rn, name##_rn) \
  AW_OF_PAIRS(name##2_sat, name##_sat)
// __heq2 gives 1 or 0 in each half, __heq2_mask 16 ones or zeros, and __hbeq2 whether both are true.
#define AW_PAIR_TEST(test)                                                                     \
  AW_OF_PAIRS(__h##test##2, __h##test)                                                         \
  template <class N>                                                                           \
  AW_DEVICE unsigned aw__h##test##2_mask(anywarp::user::Pair<N> a, anywarp::user::Pair<N> b) { \
    return 0xffffu * aw__h##test(a.x, b.x) + 0xffff0000u * aw__h##test(a.y, b.y);              \
  }                                                                                            \
  template <class N>                                                                           \
  AW_DEVICE bool aw__hb##test##2(anywarp::user::Pair<N> a, anywarp::user::Pair<N> b) {         \
    return aw__h##test(a.x, b.x) && aw__h##test(a.y, b.y);                                     \
  }
#define AW_PAIR_MATH(name) AW_OF_PAIRS(h2##name, h##name)

// clang-format off
AW_PAIR_OPERATION(__hadd) AW_PAIR_OPERATION(__hsub) AW_PAIR_OPERATION(__hmul) AW_OF_PAIRS(__h2div, __hdiv)
AW_OF_PAIRS(__hfma2, __hfma) AW_OF_PAIRS(__hfma2_sat, __hfma_sat) AW_OF_PAIRS(__hfma2_relu, __hfma_relu)
AW_OF_PAIRS(__hmax2, __hmax) AW_OF_PAIRS(__hmax2_nan, __hmax_nan)
AW_OF_PAIRS(__hmin2, __hmin) AW_OF_PAIRS(__hmin2_nan, __hmin_nan)
AW_OF_PAIRS(__habs2, __habs) AW_OF_PAIRS(__hneg2, __hneg) AW_OF_PAIRS(__hisnan2, __hisnan)
AW_PAIR_TEST(eq) AW_PAIR_TEST(ne) AW_PAIR_TEST(lt) AW_PAIR_TEST(le) AW_PAIR_TEST(gt) AW_PAIR_TEST(ge)
AW_PAIR_TEST(equ) AW_PAIR_TEST(neu) AW_PAIR_TEST(ltu) AW_PAIR_TEST(leu) AW_PAIR_TEST(gtu) AW_PAIR_TEST(geu)
AW_PAIR_MATH(trunc) AW_PAIR_MATH(ceil) AW_PAIR_MATH(floor) AW_PAIR_MATH(rint) AW_PAIR_MATH(sqrt) AW_PAIR_MATH(rsqrt)
AW_PAIR_MATH(rcp) AW_PAIR_MATH(log) AW_PAIR_MATH(log2) AW_PAIR_MATH(log10) AW_PAIR_MATH(exp) AW_PAIR_MATH(exp2)
AW_PAIR_MATH(exp10) AW_PAIR_MATH(sin) AW_PAIR_MATH(cos) AW_PAIR_MATH(tanh) AW_PAIR_MATH(tanh_approx)

// `name` is half or bfloat16.
#define AW_PAIR_CONVERSIONS(name)                                                                                \
  AW_DEVICE aw_##name##2 awmake_##name##2(aw_##name low, aw_##name high) { return {low, high}; }                 \
  AW_DEVICE aw_##name##2 aw__halves2##name##2(aw_##name low, aw_##name high) { return {low, high}; }             \
  AW_DEVICE aw_##name##2 aw__floats2##name##2_rn(float low, float high) { return {low, high}; }                  \
  AW_DEVICE aw_##name##2 aw__float2##name##2_rn(float both) { return {both, both}; }                             \
  AW_DEVICE aw_##name##2 aw__##name##2##name##2(aw_##name both) { return {both, both}; }                         \
  AW_DEVICE aw_##name##2 aw__float22##name##2_rn(float2 a) { return {a.x, a.y}; }                                \
  AW_DEVICE float2 aw__##name##22float2(aw_##name##2 a) { return make_float2(float(a.x), float(a.y)); }          \
  AW_DEVICE float aw__low2float(aw_##name##2 a) { return a.x; }                                                  \
  AW_DEVICE float aw__high2float(aw_##name##2 a) { return a.y; }                                                 \
  AW_DEVICE aw_##name aw__low2##name(aw_##name##2 a) { return a.x; }                                             \
  AW_DEVICE aw_##name aw__high2##name(aw_##name##2 a) { return a.y; }                                            \
  AW_DEVICE aw_##name##2 aw__low2##name##2(aw_##name##2 a) { return {a.x, a.x}; }                                \
  AW_DEVICE aw_##name##2 aw__high2##name##2(aw_##name##2 a) { return {a.y, a.y}; }                               \
  AW_DEVICE aw_##name##2 aw__lows2##name##2(aw_##name##2 a, aw_##name##2 b) { return {a.x, b.x}; }               \
  AW_DEVICE aw_##name##2 aw__highs2##name##2(aw_##name##2 a, aw_##name##2 b) { return {a.y, b.y}; }              \
  AW_DEVICE aw_##name##2 aw__lowhigh2highlow(aw_##name##2 a) { return {a.y, a.x}; }
AW_PAIR_CONVERSIONS(half) AW_PAIR_CONVERSIONS(bfloat16)
    // clang-format on
