// thrust::complex, which CuPy's kernels also know as plain `complex`. The arithmetic is that of anywarp's arrays.
#pragma once

#include "kernels/gpu/arrays/array_math.h"
#include "kernels/gpu/user/rounding.h"

namespace thrust {

template <class T>
class alignas(2 * sizeof(T)) complex {
 public:
  using value_type = T;
  using Own = anywarp::arrays::Complex<T>;

  complex() = default;
  AW_DEVICE constexpr complex(T real, T imag = T()) : own(real, imag) {}
  template <class U>
  AW_DEVICE constexpr complex(const complex<U>& other) : own(T(other.real()), T(other.imag())) {}
  static AW_DEVICE complex of(Own z) { return {z.re, z.im}; }

  AW_DEVICE constexpr T real() const { return own.re; }
  AW_DEVICE constexpr T imag() const { return own.im; }
  AW_DEVICE void real(T value) { own.re = value; }
  AW_DEVICE void imag(T value) { own.im = value; }
  AW_DEVICE explicit operator bool() const { return own != Own(0); }

  AW_DEVICE complex operator+() const { return *this; }
  AW_DEVICE complex operator-() const { return of(-own); }

  // Friends, so that a real operand of any type converts. As in CuPy, the order is by real and then by imaginary parts.
#define AW_COMPLEX_COMPARISON(op) \
  friend AW_DEVICE bool operator op(const complex& a, const complex& b) { return a.own op b.own; }
  AW_COMPLEX_COMPARISON(==)
  AW_COMPLEX_COMPARISON(!=)
  AW_COMPLEX_COMPARISON(<)
  AW_COMPLEX_COMPARISON(<=)
  AW_COMPLEX_COMPARISON(>)
  AW_COMPLEX_COMPARISON(>=)

#define AW_COMPLEX_ARITHMETIC(op, assign, with_real, from_real)                                           \
  friend AW_DEVICE complex operator op(const complex& a, const complex& b) { return of(a.own op b.own); } \
  friend AW_DEVICE complex operator op(const complex& a, T b) { return with_real; }                       \
  friend AW_DEVICE complex operator op(T a, const complex& b) { return from_real; }                       \
  AW_DEVICE complex& operator assign(const complex& other) { return *this = *this op other; }             \
  AW_DEVICE complex& operator assign(T other) { return *this = *this op other; }
  AW_COMPLEX_ARITHMETIC(+, +=, complex(a.real() + b, a.imag()), b + a)
  AW_COMPLEX_ARITHMETIC(-, -=, a + -b, -b + a)
  AW_COMPLEX_ARITHMETIC(*, *=, of(a.own* b), (b * a))
  AW_COMPLEX_ARITHMETIC(/, /=, complex(a.real() / b, a.imag() / b), complex(a) / b)

  Own own;
};

// Two widths meet in the wider.
#define AW_MIXED_COMPLEX(op)                                                   \
  template <class A, class B, anywarp::user::If<!anywarp::kSame<A, B>> = 0>    \
  AW_DEVICE auto operator op(const complex<A>& a, const complex<B>& b) {       \
    return complex<decltype(A() + B())>(a) op complex<decltype(A() + B())>(b); \
  }
AW_MIXED_COMPLEX(+)
AW_MIXED_COMPLEX(-)
AW_MIXED_COMPLEX(*)
AW_MIXED_COMPLEX(/)

#define AW_OF_COMPLEX(name, result)          \
  template <class T>                         \
  AW_DEVICE auto name(const complex<T>& z) { \
    namespace m = anywarp::arrays::m;        \
    return result;                           \
  }
#define AW_COMPLEX_FUNCTION(name) AW_OF_COMPLEX(name, complex<T>::of(m::name(z.own)))
// clang-format off
AW_OF_COMPLEX(real, z.real()) AW_OF_COMPLEX(imag, z.imag()) AW_OF_COMPLEX(abs, m::abs(z.own))
AW_OF_COMPLEX(arg, m::atan2(z.imag(), z.real())) AW_OF_COMPLEX(norm, z.real() * z.real() + z.imag() * z.imag())
AW_OF_COMPLEX(isnan, z != z) AW_OF_COMPLEX(isinf, m::is_inf(z.own)) AW_OF_COMPLEX(isfinite, m::is_finite(z.own))
AW_COMPLEX_FUNCTION(conj) AW_COMPLEX_FUNCTION(sqrt) AW_COMPLEX_FUNCTION(exp) AW_COMPLEX_FUNCTION(log)
AW_COMPLEX_FUNCTION(log10) AW_COMPLEX_FUNCTION(sin) AW_COMPLEX_FUNCTION(cos) AW_COMPLEX_FUNCTION(tan)
AW_COMPLEX_FUNCTION(sinh) AW_COMPLEX_FUNCTION(cosh) AW_COMPLEX_FUNCTION(tanh) AW_COMPLEX_FUNCTION(asin)
AW_COMPLEX_FUNCTION(acos) AW_COMPLEX_FUNCTION(atan) AW_COMPLEX_FUNCTION(asinh) AW_COMPLEX_FUNCTION(acosh)
AW_COMPLEX_FUNCTION(atanh)

template <class T>
AW_DEVICE complex<T> polar(T size, T angle = T()) {
  return {size * anywarp::arrays::m::cos(angle), size * anywarp::arrays::m::sin(angle)};
}
// clang-format on

template <class T, class Exponent>
AW_DEVICE complex<T> pow(const complex<T>& base, const Exponent& exponent) {
  return complex<T>::of(anywarp::arrays::m::pow(base.own, complex<T>(exponent).own));
}
template <class Base, class T, anywarp::user::If<anywarp::user::kIsNumber<Base>> = 0>
AW_DEVICE complex<T> pow(Base base, const complex<T>& exponent) {
  return thrust::pow(complex<T>(T(base)), exponent);
}

}  // namespace thrust

using thrust::complex;
using thrust::polar;
