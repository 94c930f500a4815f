// The maths functions of CUDA that only users' kernels call. Those that the host's library lacks are made of its
// others.
#pragma once

#include "device/sim/builtins/libm.h"

#define AW_SIM_HOST_MATH(T, f)                                                                                    \
  extern "C" T fma##f(T, T, T), round##f(T), nearbyint##f(T), cbrt##f(T), erfc##f(T), lgamma##f(T), tgamma##f(T), \
      exp10##f(T), logb##f(T), fdim##f(T, T), remainder##f(T, T), nextafter##f(T, T), ldexp##f(T, int),           \
      scalbn##f(T, int), frexp##f(T, int*), modf##f(T, T*);                                                       \
  extern "C" int ilogb##f(T);                                                                                     \
  extern "C" long lrint##f(T), lround##f(T);                                                                      \
  extern "C" long long llrint##f(T), llround##f(T);                                                               \
  extern "C" void sincos##f(T, T*, T*);
AW_SIM_HOST_MATH(float, f)
AW_SIM_HOST_MATH(double, )

inline void sincos(float x, float* sine, float* cosine) { sincosf(x, sine, cosine); }
inline float frexp(float x, int* exponent) { return frexpf(x, exponent); }
inline float modf(float x, float* whole) { return modff(x, whole); }
inline float fdividef(float a, float b) { return a / b; }
inline long labs(long x) { return x < 0 ? -x : x; }
inline long long llabs(long long x) { return x < 0 ? -x : x; }

namespace anywarp::sim {

constexpr double kHalfRootPi = 0.886226925452758013649;

// Newton's method, for 0 < y <= 1/2. The logarithm of erfc is concave, so it converges from any start.
inline double inverse_of_small_erfc(double y) {
  double x = sqrt(-log(y * (1 + sqrt(-log(y)))));
  for (int step = 0; step < 6; ++step) x += log(erfc(x) / y) * kHalfRootPi * exp(x * x + log(erfc(x)));
  return x;
}

inline double inverse_of_small_erf(double y) {
  double x = y * kHalfRootPi;
  for (int step = 0; step < 4; ++step) x -= (erf(x) - y) * kHalfRootPi * exp(x * x);
  return x;
}

}  // namespace anywarp::sim

inline double erfcinv(double y) {
  if (y > 1.5) return -erfcinv(2 - y);
  if (y == 0) return __builtin_inf();
  return y > 0.5 ? anywarp::sim::inverse_of_small_erf(1 - y) : anywarp::sim::inverse_of_small_erfc(y);
}
inline double erfinv(double y) {
  return fabs(y) < 0.5 ? anywarp::sim::inverse_of_small_erf(y) : copysign(erfcinv(1 - fabs(y)), y);
}
inline double normcdf(double x) { return erfc(-x * sqrt(0.5)) / 2; }
inline double normcdfinv(double y) { return -sqrt(2.0) * erfcinv(2 * y); }
inline double rcbrt(double x) { return 1 / cbrt(x); }

// The argument is reduced exactly, so that whole multiples give exact zeros.
inline double sinpi(double x) {
  const double rest = remainder(x, 2.0);
  return sin(3.14159265358979323846 * (fabs(rest) > 0.5 ? copysign(1.0, rest) - rest : rest));
}
inline double cospi(double x) { return sinpi(0.5 - fabs(remainder(x, 2.0))); }
inline void sincospi(double x, double* sine, double* cosine) { *sine = sinpi(x), *cosine = cospi(x); }
inline void sincospi(float x, float* sine, float* cosine) { *sine = float(sinpi(x)), *cosine = float(cospi(x)); }
inline void sincospif(float x, float* sine, float* cosine) { sincospi(x, sine, cosine); }

#define AW_SIM_IN_DOUBLE(name) \
  inline float name##f(float x) { return float(name(double(x))); }
AW_SIM_IN_DOUBLE(erfinv)
AW_SIM_IN_DOUBLE(erfcinv)
AW_SIM_IN_DOUBLE(normcdf)
AW_SIM_IN_DOUBLE(normcdfinv)
AW_SIM_IN_DOUBLE(rcbrt)
AW_SIM_IN_DOUBLE(sinpi)
AW_SIM_IN_DOUBLE(cospi)
