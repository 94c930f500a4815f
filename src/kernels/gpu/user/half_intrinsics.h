// The functions of cuda_fp16.h and cuda_bf16.h for single values. cuda_c.h explains the prefix `aw`.
#pragma once

#include "kernels/gpu/user/halves.h"

namespace anywarp::user {

// The 16-bit type among a function's arguments. The others are converted to it. Without one, no function matches.
template <class Always, class... Arguments>
struct FirstNarrow {};
template <class Always, class First, class... Rest>
struct FirstNarrow<Always, First, Rest...> : FirstNarrow<Always, Rest...> {};
template <template <class> class Type, class Stored, class... Rest>
struct FirstNarrow<If<kIsOneOf<Stored, f16, bf16>, void>, Type<Stored>, Rest...> {
  using Found = Narrow<Stored>;
};
template <class... Arguments>
using NarrowOf = typename FirstNarrow<void, Arguments...>::Found;

// A NaN gives 0.
AW_DEVICE float saturated(float x) { return x > 0 ? fminf(x, 1.0f) : 0.0f; }

// A NaN loses, and -0 is below +0.
AW_DEVICE float maximum_number(float a, float b) {
  return a == b ? __uint_as_float(__float_as_uint(a) & __float_as_uint(b)) : a > b || b != b ? a : b;
}
AW_DEVICE float minimum_number(float a, float b) { return -maximum_number(-a, -b); }

// a * b + c of 16-bit floats, rounded to odd. The product is exact in float32, and Knuth's TwoSum gives the sum's
// error.
AW_DEVICE float fma_to_odd(float a, float b, float c) {
  const float product = unfused(a * b), sum = fmaf(a, b, c), part = sum - product;
  return made_odd(sum, (product - (sum - part)) + (c - part));
}

}  // namespace anywarp::user

// `value` is computed from the float32 values a, b and c, and converted to Result. N is the 16-bit type.
#define AW_NARROW_UNARY(name, Result, value)               \
  template <class A, class N = anywarp::user::NarrowOf<A>> \
  AW_DEVICE Result aw##name(A first) {                     \
    const float a = first;                                 \
    return value;                                          \
  }
#define AW_NARROW_BINARY(name, Result, value)                          \
  template <class A, class B, class N = anywarp::user::NarrowOf<A, B>> \
  AW_DEVICE Result aw##name(A first, B second) {                       \
    const float a = N(first), b = N(second);                           \
    return value;                                                      \
  }
#define AW_NARROW_TERNARY(name, value)                                             \
  template <class A, class B, class C, class N = anywarp::user::NarrowOf<A, B, C>> \
  AW_DEVICE N aw##name(A first, B second, C third) {                               \
    const float a = anywarp::user::fma_to_odd(N(first), N(second), N(third));      \
    return value;                                                                  \
  }

#define AW_NARROW_OPERATION(name, op)                            \
  AW_NARROW_BINARY(name, N, anywarp::user::unfused(a op b))      \
  AW_NARROW_BINARY(name##_rn, N, anywarp::user::unfused(a op b)) \
  AW_NARROW_BINARY(name##_sat, N, anywarp::user::saturated(a op b))
AW_NARROW_OPERATION(__hadd, +)
AW_NARROW_OPERATION(__hsub, -)
AW_NARROW_OPERATION(__hmul, *)
AW_NARROW_BINARY(__hdiv, N, a / b)
AW_NARROW_TERNARY(__hfma, a)
AW_NARROW_TERNARY(__hfma_sat, anywarp::user::saturated(a))
AW_NARROW_TERNARY(__hfma_relu, a <= 0 ? 0.0f : a)
AW_NARROW_BINARY(__hmax, N, anywarp::user::maximum_number(a, b))
AW_NARROW_BINARY(__hmin, N, anywarp::user::minimum_number(a, b))
AW_NARROW_BINARY(__hmax_nan, N, a != a || b != b ? a + b : anywarp::user::maximum_number(a, b))
AW_NARROW_BINARY(__hmin_nan, N, a != a || b != b ? a + b : anywarp::user::minimum_number(a, b))

// With a NaN, the plain form is false and the "unordered" one is true.
#define AW_NARROW_TEST(name, op)                           \
  AW_NARROW_BINARY(name, bool, a == a && b == b && a op b) \
  AW_NARROW_BINARY(name##u, bool, a != a || b != b || a op b)
AW_NARROW_TEST(__heq, ==)
AW_NARROW_TEST(__hne, !=)
AW_NARROW_TEST(__hlt, <)
AW_NARROW_TEST(__hle, <=)
AW_NARROW_TEST(__hgt, >)
AW_NARROW_TEST(__hge, >=)
AW_NARROW_UNARY(__hisnan, bool, a != a)
AW_NARROW_UNARY(__hisinf, int, (a == anywarp::infinity()) - (a == -anywarp::infinity()))

AW_NARROW_UNARY(__habs, N, fabsf(a))
AW_NARROW_UNARY(__hneg, N, -a)
AW_NARROW_UNARY(htrunc, N, truncf(a))
AW_NARROW_UNARY(hceil, N, ceilf(a))
AW_NARROW_UNARY(hfloor, N, floorf(a))
AW_NARROW_UNARY(hrint, N, rintf(a))
AW_NARROW_UNARY(hsqrt, N, sqrtf(a))
AW_NARROW_UNARY(hrsqrt, N, 1 / sqrtf(a))
AW_NARROW_UNARY(hrcp, N, 1 / a)
AW_NARROW_UNARY(hlog, N, logf(a))
AW_NARROW_UNARY(hlog2, N, log2f(a))
AW_NARROW_UNARY(hlog10, N, log10f(a))
AW_NARROW_UNARY(hexp, N, expf(a))
AW_NARROW_UNARY(hexp2, N, exp2f(a))
AW_NARROW_UNARY(hexp10, N, powf(10.0f, a))
AW_NARROW_UNARY(hsin, N, sinf(a))
AW_NARROW_UNARY(hcos, N, cosf(a))
AW_NARROW_UNARY(htanh, N, tanhf(a))
AW_NARROW_UNARY(htanh_approx, N, tanhf(a))

template <class Stored>
AW_DEVICE float abs(anywarp::user::Narrow<Stored> value) {
  return fabsf(value);
}

// ---- Conversions. `name` is half or bfloat16, and `word` is how CUDA's names spell the other type ----

#define AW_TO_NARROW(suffix, rounding, name, word, T)                                                \
  AW_DEVICE aw_##name aw__##word##2##name##suffix(T value) {                                         \
    return anywarp::user::round_to<aw_##name::Stored>(anywarp::user::to_odd_float(value), rounding); \
  }
#define AW_FROM_NARROW(suffix, rounding, name, word, T)          \
  AW_DEVICE T aw__##name##2##word##suffix(aw_##name value) {     \
    return anywarp::user::to_integer<T>(float(value), rounding); \
  }
#define AW_NARROW_AND_INTEGER(name, word, T)    \
  AW_EACH_ROUNDING(AW_TO_NARROW, name, word, T) \
  AW_EACH_ROUNDING(AW_FROM_NARROW, name, word, T)
#define AW_NARROW_CONVERSIONS(name)                                                                     \
  AW_NARROW_AND_INTEGER(name, short, short)                                                             \
  AW_NARROW_AND_INTEGER(name, ushort, unsigned short)                                                   \
  AW_NARROW_AND_INTEGER(name, int, int)                                                                 \
  AW_NARROW_AND_INTEGER(name, uint, unsigned)                                                           \
  AW_NARROW_AND_INTEGER(name, ll, long long)                                                            \
  AW_NARROW_AND_INTEGER(name, ull, unsigned long long)                                                  \
  AW_FROM_NARROW(_rz, anywarp::user::kTowardZero, name, char, signed char)                              \
  AW_FROM_NARROW(_rz, anywarp::user::kTowardZero, name, uchar, unsigned char)                           \
  AW_EACH_ROUNDING(AW_TO_NARROW, name, float, float)                                                    \
  AW_DEVICE aw_##name aw__float2##name(float value) { return value; }                                   \
  AW_DEVICE aw_##name aw__double2##name(double value) { return value; }                                 \
  AW_DEVICE float aw__##name##2float(aw_##name value) { return value; }                                 \
  AW_DEVICE short aw__##name##_as_short(aw_##name value) { return short(value.stored.bits); }           \
  AW_DEVICE unsigned short aw__##name##_as_ushort(aw_##name value) { return value.stored.bits; }        \
  AW_DEVICE aw_##name aw__short_as_##name(short bits) { return aw_##name::Stored{anywarp::u16(bits)}; } \
  AW_DEVICE aw_##name aw__ushort_as_##name(unsigned short bits) { return aw_##name::Stored{bits}; }
AW_NARROW_CONVERSIONS(half)
AW_NARROW_CONVERSIONS(bfloat16)
