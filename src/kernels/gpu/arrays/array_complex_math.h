// The complex forms of array_math.h, which includes this file. Branch cuts and the signs of zeros follow C99.
// The inverse functions are those of Kahan, "Branch cuts for complex elementary functions" (1987).
#pragma once

namespace anywarp::arrays::m {

// clang-format off
template <class T> AW_DEVICE bool is_inf(Complex<T> z) { return is_inf(z.re) || is_inf(z.im); }
template <class T> AW_DEVICE bool is_finite(Complex<T> z) { return is_finite(z.re) && is_finite(z.im); }
template <class T> AW_DEVICE T abs(Complex<T> z) { return m::hypot(z.re, z.im); }
template <class T> AW_DEVICE Complex<T> conj(Complex<T> z) { return {z.re, -z.im}; }
template <class T> AW_DEVICE Complex<T> rint(Complex<T> z) { return {m::rint(z.re), m::rint(z.im)}; }
template <class T> AW_DEVICE Complex<T> times_i(Complex<T> z) { return {-z.im, z.re}; }
template <class T> AW_DEVICE Complex<T> over_i(Complex<T> z) { return {z.im, -z.re}; }

// Beyond this, a square could overflow, and adding 1 to one changes nothing.
template <class T> AW_DEVICE bool is_huge(Complex<T> z) { return m::abs(z) > two_to<T>(kFractionBits<T>); }
// clang-format on

template <class T>
AW_DEVICE Complex<T> sign(Complex<T> z) {
  if (is_inf(z.re) != is_inf(z.im))
    return is_inf(z.re) ? Complex<T>(m::copysign(T(1), z.re)) : Complex<T>(0, m::copysign(T(1), z.im));
  const T size = m::abs(z);
  return size == 0 ? Complex<T>(0) : Complex<T>(z.re / size, z.im / size);
}

template <class T>
AW_DEVICE Complex<T> sqrt(Complex<T> z) {
  if (is_inf(z.im)) return {m::abs(z.im), z.im};
  if (z == T(0)) return {0, z.im};
  const int shift = is_huge(z) ? -1 : m::abs(z) < two_to<T>(-64) ? 32 : 0;  // keeps the sum in range
  const Complex<T> scaled = z * two_to<T>(2 * shift);
  const T larger = m::sqrt((m::abs(scaled.re) + m::abs(scaled)) / 2) * two_to<T>(-shift);
  const T smaller = m::abs(z.im) / (2 * larger);
  return z.re >= 0 ? Complex<T>(larger, m::copysign(smaller, z.im)) : Complex<T>(smaller, m::copysign(larger, z.im));
}

// factor * exp(x), which is finite in some cases where exp(x) is not.
template <class T>
AW_DEVICE T scaled_exp(T factor, T x) {
  const T whole = m::exp(x);
  return factor == 0 ? factor : is_inf(whole) ? factor * m::exp(x / 2) * m::exp(x / 2) : factor * whole;
}

template <class T>
AW_DEVICE Complex<T> exp(Complex<T> z) {
  if (is_inf(z.re) && !is_finite(z.im)) return z.re < 0 ? Complex<T>(0) : Complex<T>(z.re, z.im - z.im);
  return {scaled_exp(m::cos(z.im), z.re), scaled_exp(m::sin(z.im), z.re)};
}

template <class T>
AW_DEVICE Complex<T> expm1(Complex<T> z) {
  const T half = m::sin(z.im / 2);
  return {m::expm1(z.re) * m::cos(z.im) - 2 * half * half, m::exp(z.re) * m::sin(z.im)};
}

template <class T>
AW_DEVICE Complex<T> log(Complex<T> z) {
  const T size = m::abs(z), angle = m::atan2(z.im, z.re);
  if (is_inf(size)) return {m::log(m::abs(z * T(0.5f))) + kLn2<T>, angle};
  if (!(size > 0.7f && size < 1.4f)) return {m::log(size), angle};
  const T larger = larger_of(m::abs(z.re), m::abs(z.im)), smaller = smaller_of(m::abs(z.re), m::abs(z.im));
  return {m::log1p((larger - 1) * (larger + 1) + smaller * smaller) / 2, angle};
}

// Small whole powers are products, as in NumPy, so that they are exact where they can be.
template <class T>
AW_DEVICE Complex<T> pow(Complex<T> base, Complex<T> exponent) {
  if (exponent == T(0)) return T(1);
  if (base == T(0)) return exponent.re > 0 ? Complex<T>(0) : Complex<T>(base.re / base.re, base.re / base.re);
  if (exponent.im != 0 || !(m::abs(exponent.re) < 100) || exponent.re != m::trunc(exponent.re))
    return m::exp(exponent * m::log(base));
  int bits = int(m::abs(exponent.re));
  for (; bits % 2 == 0; bits /= 2) base = base * base;
  Complex<T> power = base;
  while ((bits /= 2) != 0) {
    base = base * base;
    if (bits % 2 == 1) power = power * base;
  }
  return exponent.re < 0 ? T(1) / power : power;
}

// {a * sinh(x), b * cosh(x)}
template <class T>
AW_DEVICE Complex<T> hyperbolic_parts(T x, T a, T b) {
  if (m::abs(x) > 40) return {scaled_exp((x < 0 ? -a : a) / 2, m::abs(x)), scaled_exp(b / 2, m::abs(x))};
  return {a == 0 && is_nan(x) ? a : x == 0 && is_nan(a) ? x : a * m::sinh(x), b == 0 ? b : b * m::cosh(x)};
}

template <class T>
AW_DEVICE Complex<T> sinh(Complex<T> z) {
  if (is_inf(z.re) && !is_finite(z.im)) return {z.re, z.im - z.im};
  return hyperbolic_parts(z.re, m::cos(z.im), m::sin(z.im));
}

template <class T>
AW_DEVICE Complex<T> cosh(Complex<T> z) {
  if (is_inf(z.re) && !is_finite(z.im)) return {m::abs(z.re), z.im - z.im};
  const Complex<T> parts = hyperbolic_parts(z.re, m::sin(z.im), m::cos(z.im));
  return {parts.im, parts.re};
}

template <class T>
AW_DEVICE Complex<T> tanh(Complex<T> z) {
  if (z.im == 0) return {m::tanh(z.re), z.im};
  if (m::abs(z.re) > 20 && (is_inf(z.re) || is_finite(z.im))) {
    const T turn = is_inf(z.re) && !is_finite(z.im) ? 0 : m::sin(z.im) * m::cos(z.im);
    return {m::copysign(T(1), z.re), 4 * turn * m::exp(-2 * m::abs(z.re))};
  }
  const T t = m::tan(z.im), s = m::sinh(z.re), beta = 1 + t * t, below = 1 + beta * s * s;
  return {z.re == 0 ? z.re : beta * m::sqrt(1 + s * s) * s / below, t / below};
}

template <class T>
AW_DEVICE Complex<T> asin(Complex<T> z) {
  if (z.re == 0) return {z.re, m::asinh(z.im)};
  if (is_huge(z)) return {m::atan2(z.re, m::abs(z.im)), m::copysign(m::log(z).re + kLn2<T>, z.im)};
  const Complex<T> a = m::sqrt(Complex<T>(1 - z.re, -z.im)), b = m::sqrt(Complex<T>(1 + z.re, z.im));
  return {m::atan2(z.re, a.re * b.re - a.im * b.im), m::asinh(a.re * b.im - a.im * b.re)};
}

template <class T>
AW_DEVICE Complex<T> acos(Complex<T> z) {
  if (z.re == 0) return {kPi<T> / 2, -m::asinh(z.im)};
  if (is_huge(z)) return {m::atan2(m::abs(z.im), z.re), -m::copysign(m::log(z).re + kLn2<T>, z.im)};
  const Complex<T> a = m::sqrt(Complex<T>(1 - z.re, -z.im)), b = m::sqrt(Complex<T>(1 + z.re, z.im));
  return {2 * m::atan2(a.re, b.re), m::asinh(b.re * a.im - b.im * a.re)};
}

template <class T>
AW_DEVICE Complex<T> acosh(Complex<T> z) {
  const Complex<T> angle = m::acos(z);
  return {m::abs(angle.im), m::copysign(angle.re, z.im)};
}

template <class T>
AW_DEVICE Complex<T> atanh(Complex<T> z) {
  if (z.re == 0) return {z.re, m::atan(z.im)};
  if (is_huge(z)) {
    const T re = is_inf(z) ? m::copysign(T(0), z.re) : z.re / m::abs(z) / m::abs(z);
    return {re, is_nan(z.im) ? z.im : m::copysign(kPi<T> / 2, z.im)};
  }
  const T x = m::abs(z.re), y = z.im, distance = m::hypot(1 - x, y);
  const T size = distance < 0.5f ? (m::log(m::hypot(1 + x, y)) - m::log(distance)) / 2
                                 : m::log1p(4 * x / (distance * distance)) / 4;
  return {m::copysign(size, z.re), m::atan2(2 * y, (1 - x) * (1 + x) - y * y) / 2};
}

// clang-format off
template <class T> AW_DEVICE Complex<T> exp2(Complex<T> z) { return m::exp(z * kLn2<T>); }
template <class T> AW_DEVICE Complex<T> log2(Complex<T> z) { return m::log(z) * (1 / kLn2<T>); }
template <class T> AW_DEVICE Complex<T> log10(Complex<T> z) { return m::log(z) * (1 / kLn10<T>); }
template <class T> AW_DEVICE Complex<T> log1p(Complex<T> z) { return m::log(Complex<T>(z.re + 1, z.im)); }
template <class T> AW_DEVICE Complex<T> sin(Complex<T> z) { return over_i(m::sinh(times_i(z))); }
template <class T> AW_DEVICE Complex<T> cos(Complex<T> z) { return m::cosh(times_i(z)); }
template <class T> AW_DEVICE Complex<T> tan(Complex<T> z) { return over_i(m::tanh(times_i(z))); }
template <class T> AW_DEVICE Complex<T> asinh(Complex<T> z) { return over_i(m::asin(times_i(z))); }
template <class T> AW_DEVICE Complex<T> atan(Complex<T> z) { return over_i(m::atanh(times_i(z))); }
// clang-format on

}  // namespace anywarp::arrays::m
