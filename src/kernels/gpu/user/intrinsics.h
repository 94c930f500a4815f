// CUDA's intrinsics for integers, floats and memory. cuda_c.h explains the prefix `aw`.
//
// Vendors copy CUDA's names, but not always their meaning. In HIP, __popc and __hadd return unsigned, __fmul_rn may be
// fused with a sum, __fsqrt_rn is approximate, and min(unsigned, int) compares as int. So only the plainest of a
// vendor's functions are called here.
#pragma once

#include "kernels/gpu/user/bytes.h"
#include "kernels/gpu/user/half_intrinsics.h"

namespace anywarp::user {

template <class To, class From>
AW_DEVICE To bit_cast(From from) {
  To to;
  copy_bytes<sizeof(To)>(&to, &from);
  return to;
}

AW_DEVICE double unfused(double value) { return bit_cast<double>(bit_cast<i64>(value) | i64(value != value)); }

// The type in which min and max work. It exists for numbers and 16-bit floats, so users can add their own overloads.
template <class A, class B, class Sum = decltype(+A() + +B())>
using Common = If<kIsNumber<Sum> || kIsOneOf<Sum, aw_half, aw_bfloat16>, Sum>;

template <class T>
AW_DEVICE T extreme(bool largest, T a, T b) {
  if constexpr (kIsInteger<T>) {
    return (a > b) == largest ? a : b;
  } else if constexpr (kSame<T, double>) {
    return largest ? fmax(a, b) : fmin(a, b);
  } else {
    return largest ? fmaxf(a, b) : fminf(a, b);
  }
}

AW_DEVICE unsigned long long joined(u32 low, u32 high) { return static_cast<unsigned long long>(high) << 32 | low; }

template <class Byte, class Word>
AW_DEVICE Word dot_of_bytes(Word a, Word b, Word sum) {
  AW_UNROLL
  for (int shift = 0; shift < 32; shift += 8) sum = Word(u32(sum) + Byte(a >> shift) * Byte(b >> shift));
  return sum;
}

}  // namespace anywarp::user

template <class A, class B, class T = anywarp::user::Common<A, B>>
AW_DEVICE T aw_min(A a, B b) {
  return anywarp::user::extreme<T>(false, a, b);
}
template <class A, class B, class T = anywarp::user::Common<A, B>>
AW_DEVICE T aw_max(A a, B b) {
  return anywarp::user::extreme<T>(true, a, b);
}

// ---- Integers ----

using aw_ull = unsigned long long;

AW_DEVICE int aw__popc(unsigned x) { return __popc(x); }
AW_DEVICE int aw__popcll(aw_ull x) { return __popc(unsigned(x)) + __popc(unsigned(x >> 32)); }
AW_DEVICE int aw__clz(int x) { return __clz(x); }
AW_DEVICE int aw__clzll(long long x) { return x >> 32 ? __clz(int(x >> 32)) : 32 + __clz(int(x)); }
AW_DEVICE int aw__ffs(int x) { return __ffs(x); }
AW_DEVICE int aw__ffsll(long long x) { return 64 - aw__clzll(x & (0ULL - x)); }
AW_DEVICE unsigned aw__brev(unsigned x) { return __brev(x); }
AW_DEVICE aw_ull aw__brevll(aw_ull x) { return anywarp::user::joined(__brev(unsigned(x >> 32)), __brev(unsigned(x))); }

AW_DEVICE int aw__hadd(int x, int y) { return int((0LL + x + y) >> 1); }
AW_DEVICE int aw__rhadd(int x, int y) { return int((1LL + x + y) >> 1); }
AW_DEVICE unsigned aw__uhadd(unsigned x, unsigned y) { return unsigned((0ULL + x + y) >> 1); }
AW_DEVICE unsigned aw__urhadd(unsigned x, unsigned y) { return unsigned((1ULL + x + y) >> 1); }
AW_DEVICE unsigned aw__sad(int x, int y, unsigned z) { return z + (x > y ? 0u + x - y : 0u + y - x); }
AW_DEVICE unsigned aw__usad(unsigned x, unsigned y, unsigned z) { return z + (x > y ? x - y : y - x); }

AW_DEVICE int aw__mul24(int x, int y) { return int(unsigned(int(x * 256u) >> 8) * unsigned(int(y * 256u) >> 8)); }
AW_DEVICE unsigned aw__umul24(unsigned x, unsigned y) { return (x & 0xffffff) * (y & 0xffffff); }
AW_DEVICE int aw__mulhi(int x, int y) { return int(1LL * x * y >> 32); }
AW_DEVICE unsigned aw__umulhi(unsigned x, unsigned y) { return unsigned(1ULL * x * y >> 32); }
AW_DEVICE aw_ull aw__umul64hi(aw_ull x, aw_ull y) {
  const aw_ull middle = (x >> 32) * unsigned(y) + aw__umulhi(unsigned(x), unsigned(y));
  return (x >> 32) * (y >> 32) + (middle >> 32) + ((unsigned(x) * (y >> 32) + unsigned(middle)) >> 32);
}
AW_DEVICE long long aw__mul64hi(long long x, long long y) {
  return aw__umul64hi(x, y) - (x < 0 ? y : 0) - (y < 0 ? x : 0);
}
AW_DEVICE int aw__dp4a(int a, int b, int sum) { return anywarp::dot_int8(a, b, sum); }
AW_DEVICE unsigned aw__dp4a(unsigned a, unsigned b, unsigned sum) {
  return anywarp::user::dot_of_bytes<unsigned char>(a, b, sum);
}

// Each of the selector's four low nibbles picks a byte, by its three low bits.
AW_DEVICE unsigned aw__byte_perm(unsigned x, unsigned y, unsigned selector) {
  const unsigned pairs = (selector & 0x77) | (selector & 0x7700) << 8;
  return anywarp::select_bytes(x, y, (pairs | pairs << 4) & 0x07070707);
}
AW_DEVICE unsigned aw__funnelshift_lc(unsigned low, unsigned high, unsigned shift) {
  return unsigned(anywarp::user::joined(low, high) << aw_min(shift, 32) >> 32);
}
AW_DEVICE unsigned aw__funnelshift_rc(unsigned low, unsigned high, unsigned shift) {
  return unsigned(anywarp::user::joined(low, high) >> aw_min(shift, 32));
}
AW_DEVICE unsigned aw__funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return aw__funnelshift_lc(low, high, shift % 32);
}
AW_DEVICE unsigned aw__funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return aw__funnelshift_rc(low, high, shift % 32);
}

// ---- Floats ----

#define AW_UNFUSED(name, T, op)                                                            \
  AW_DEVICE T aw##name(T a, T b) {                                                         \
    return anywarp::user::unfused(anywarp::user::unfused(a) op anywarp::user::unfused(b)); \
  }
AW_UNFUSED(__fadd_rn, float, +)
AW_UNFUSED(__fsub_rn, float, -)
AW_UNFUSED(__fmul_rn, float, *)
AW_UNFUSED(__dadd_rn, double, +)
AW_UNFUSED(__dsub_rn, double, -)
AW_UNFUSED(__dmul_rn, double, *)
AW_DEVICE float aw__fdiv_rn(float a, float b) { return a / b; }
AW_DEVICE float aw__frcp_rn(float x) { return 1 / x; }
AW_DEVICE float aw__fsqrt_rn(float x) { return sqrtf(x); }
AW_DEVICE float aw__fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
AW_DEVICE double aw__ddiv_rn(double a, double b) { return a / b; }
AW_DEVICE double aw__drcp_rn(double x) { return 1 / x; }
AW_DEVICE double aw__dsqrt_rn(double x) { return sqrt(x); }
AW_DEVICE double aw__fma_rn(double a, double b, double c) { return fma(a, b, c); }
AW_DEVICE float aw__saturatef(float x) { return anywarp::user::saturated(x); }

// Fast and approximate, under CUDA too.
AW_DEVICE float aw__fdividef(float a, float b) { return __fdividef(a, b); }
AW_DEVICE float aw__expf(float x) { return __expf(x); }
AW_DEVICE float aw__exp10f(float x) { return anywarp::exp2_fast(3.32192809f * x); }
AW_DEVICE float aw__logf(float x) { return __logf(x); }
AW_DEVICE float aw__log2f(float x) { return __log2f(x); }
AW_DEVICE float aw__log10f(float x) { return 0.301029996f * __log2f(x); }
AW_DEVICE float aw__powf(float x, float y) { return __powf(x, y); }
AW_DEVICE float aw__sinf(float x) { return __sinf(x); }
AW_DEVICE float aw__cosf(float x) { return __cosf(x); }
AW_DEVICE float aw__tanf(float x) { return __fdividef(__sinf(x), __cosf(x)); }
AW_DEVICE float aw__tanhf(float x) { return tanhf(x); }
AW_DEVICE void aw__sincosf(float x, float* sine, float* cosine) { *sine = __sinf(x), *cosine = __cosf(x); }

// ---- Conversions. `word` is how CUDA's names spell the integer type ----

#define AW_TO_INTEGER(suffix, rounding, Real, word, T) \
  AW_DEVICE T aw__##Real##2##word##suffix(Real value) { return anywarp::user::to_integer<T>(value, rounding); }
#define AW_REALS_AND_INTEGER(word, T)                                     \
  AW_EACH_ROUNDING(AW_TO_INTEGER, float, word, T)                         \
  AW_EACH_ROUNDING(AW_TO_INTEGER, double, word, T)                        \
  AW_DEVICE float aw__##word##2float_rn(T value) { return float(value); } \
  AW_DEVICE double aw__##word##2double_rn(T value) { return double(value); }
AW_REALS_AND_INTEGER(int, int)
AW_REALS_AND_INTEGER(uint, unsigned)
AW_REALS_AND_INTEGER(ll, long long)
AW_REALS_AND_INTEGER(ull, aw_ull)
AW_DEVICE float aw__double2float_rn(double value) { return float(value); }

AW_DEVICE int aw__float_as_int(float value) { return int(__float_as_uint(value)); }
AW_DEVICE unsigned aw__float_as_uint(float value) { return __float_as_uint(value); }
AW_DEVICE float aw__int_as_float(int bits) { return __uint_as_float(unsigned(bits)); }
AW_DEVICE float aw__uint_as_float(unsigned bits) { return __uint_as_float(bits); }
AW_DEVICE long long aw__double_as_longlong(double value) { return anywarp::user::bit_cast<long long>(value); }
AW_DEVICE double aw__longlong_as_double(long long bits) { return anywarp::user::bit_cast<double>(bits); }
AW_DEVICE int aw__double2hiint(double value) { return int(aw__double_as_longlong(value) >> 32); }
AW_DEVICE int aw__double2loint(double value) { return int(aw__double_as_longlong(value)); }
AW_DEVICE double aw__hiloint2double(int high, int low) {
  return aw__longlong_as_double(anywarp::user::joined(low, high));
}

// ---- Memory. These differ from plain accesses only in hints for the caches ----

template <class T>
AW_DEVICE T aw__ldg(const T* from) {
  return *from;
}
template <class T>
AW_DEVICE void aw__stwb(T* to, typename anywarp::user::Exactly<T>::Type value) {
  *to = value;
}
#define aw__ldca aw__ldg
#define aw__ldcs aw__ldg
#define aw__ldlu aw__ldg
#define aw__stcs aw__stwb

AW_DEVICE void aw__threadfence() { __threadfence(); }
AW_DEVICE void aw__threadfence_block() { __threadfence_block(); }
#define aw__threadfence_system __threadfence_system
AW_DEVICE void aw__nanosleep(unsigned) {}  // CUDA allows a sleep of no length
