// The values that snippets compute with, complex ones included, and the conversions between all types of elements.
#pragma once

#include "kernels/shared/array_functions.h"

namespace anywarp::arrays {

template <class T>
struct alignas(2 * sizeof(T)) Complex {
  using Part = T;
  T re, im;

  Complex() = default;
  AW_DEVICE constexpr Complex(T real, T imaginary = 0) : re(real), im(imaginary) {}

  friend AW_DEVICE Complex operator-(Complex a) { return {-a.re, -a.im}; }
  friend AW_DEVICE Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
  friend AW_DEVICE Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
  friend AW_DEVICE Complex operator*(Complex a, T b) { return {a.re * b, a.im * b}; }
  friend AW_DEVICE Complex operator*(Complex a, Complex b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
  }

  // Smith's method, which forms no square and so does not overflow early.
  friend AW_DEVICE Complex operator/(Complex a, Complex b) {
    const T across = evaluate(kAbs, b.re), up = evaluate(kAbs, b.im);
    if (across == 0 && up == 0) return {a.re / across, a.im / across};
    if (across >= up) {
      const T ratio = b.im / b.re, scale = 1 / (b.re + b.im * ratio);
      return {(a.re + a.im * ratio) * scale, (a.im - a.re * ratio) * scale};
    }
    const T ratio = b.re / b.im, scale = 1 / (b.im + b.re * ratio);
    return {(a.re * ratio + a.im) * scale, (a.im * ratio - a.re) * scale};
  }

  // As in NumPy, the real parts decide, and then the imaginary ones. Nothing is less than a value with a NaN.
  friend AW_DEVICE bool operator==(Complex a, Complex b) { return a.re == b.re && a.im == b.im; }
  friend AW_DEVICE bool operator!=(Complex a, Complex b) { return !(a == b); }
  friend AW_DEVICE bool operator<(Complex a, Complex b) {
    return a.re == b.re ? a.im < b.im : a.re < b.re && a.im == a.im && b.im == b.im;
  }
  friend AW_DEVICE bool operator>(Complex a, Complex b) { return b < a; }
  friend AW_DEVICE bool operator<=(Complex a, Complex b) { return a < b || a == b; }
  friend AW_DEVICE bool operator>=(Complex a, Complex b) { return b <= a; }
};

template <class T>
constexpr bool kIsComplex = false;
template <class T>
constexpr bool kIsComplex<Complex<T>> = true;

template <class T>
constexpr bool kIsHalf = kSame<T, f16> || kSame<T, bf16>;

// As NumPy's astype.
template <class To, class From>
AW_DEVICE To convert(From value) {
  if constexpr (kSame<To, From>) {
    return value;
  } else if constexpr (kIsHalf<From>) {
    return convert<To>(to_float(value));
  } else if constexpr (kSame<To, bool>) {
    return value != From(0);
  } else if constexpr (kIsComplex<To> && kIsComplex<From>) {
    return To(typename To::Part(value.re), typename To::Part(value.im));
  } else if constexpr (kIsComplex<To>) {
    return To(typename To::Part(value));
  } else if constexpr (kIsComplex<From>) {
    return convert<To>(value.re);
  } else if constexpr (kSame<From, bool>) {
    return convert<To>(int(value));
  } else if constexpr (kIsHalf<To>) {
    return from_float<To>(to_single(value));
  } else {
    return cast_number<To>(value);
  }
}

template <int kBytes>
struct Unsigned;
// clang-format off
template <> struct Unsigned<1> { using Type = unsigned char; };
template <> struct Unsigned<2> { using Type = u16; };
template <> struct Unsigned<4> { using Type = u32; };
template <> struct Unsigned<8> { using Type = ULong; };
// clang-format on
template <class T>
using BitsOf = typename Unsigned<sizeof(T)>::Type;

template <class To, class From>
AW_DEVICE To same_bits(From value) {
  const union {
    From given;
    To wanted;
  } both = {value};
  return both.wanted;
}

AW_DEVICE int count_ones(u32 bits) {
#if defined(__GNUC__) && !defined(__clang__)  // no card's compiler, and so without the instruction
  int count = 0;
  for (; bits != 0; bits &= bits - 1) ++count;
  return count;
#else
  return __popc(bits);
#endif
}

// The order of a sorted array, in which NaNs come last.
template <class T>
AW_DEVICE bool sorts_before(T a, T b) {
  if constexpr (kIsComplex<T>) {
    const int first = 2 * (a.re != a.re) + (a.im != a.im), second = 2 * (b.re != b.re) + (b.im != b.im);
    if (first != second) return first < second;
    return a.re < b.re || (!(b.re < a.re) && a.im < b.im);
  } else {
    return a < b || (b != b && a == a);
  }
}

}  // namespace anywarp::arrays
