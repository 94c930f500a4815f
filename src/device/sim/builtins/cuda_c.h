// What CUDA-like compilers predefine beyond the needs of the engine. Only users' kernels get it.
#pragma once

#include "device/sim/builtins/common.h"
#include "device/sim/builtins/cuda_math.h"

#define __host__
#define __constant__
#define __noinline__ __attribute__((noinline))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define NULL nullptr

AW_SIM_EXPORT const int aw_sim_may_diverge = 1;

using size_t = unsigned long;
using ptrdiff_t = long;

extern "C" int printf(const char*, ...);

#define AW_SIM_VECTORS(name, T)                                      \
  struct name##1 {                                                   \
    T x;                                                             \
  };                                                                 \
  inline name##1 make_##name##1(T x) { return {x}; }                 \
  struct alignas(2 * sizeof(T)) name##2 {                            \
    T x, y;                                                          \
  };                                                                 \
  struct name##3 {                                                   \
    T x, y, z;                                                       \
  };                                                                 \
  struct alignas(sizeof(T) > 4 ? 16 : 4 * sizeof(T)) name##4 {       \
    T x, y, z, w;                                                    \
  };                                                                 \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }         \
  inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; } \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
AW_SIM_VECTORS(char, signed char)
AW_SIM_VECTORS(uchar, unsigned char)
AW_SIM_VECTORS(short, short)
AW_SIM_VECTORS(ushort, unsigned short)
AW_SIM_VECTORS(int, int)
AW_SIM_VECTORS(uint, unsigned)
AW_SIM_VECTORS(long, long)
AW_SIM_VECTORS(ulong, unsigned long)
AW_SIM_VECTORS(longlong, long long)
AW_SIM_VECTORS(ulonglong, unsigned long long)
AW_SIM_VECTORS(float, float)
AW_SIM_VECTORS(double, double)

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  constexpr dim3(anywarp::sim::Index index) : x(index.x), y(index.y), z(index.z) {}
};

template <class T>
auto abs(T x) -> decltype(x + 0) {
  return x > 0 ? x + 0 : 0 - x;
}

// C++ computes a function of a float in float. These are templates so that an integer still takes the double form.
namespace anywarp::sim {
template <class T>
struct OnlyFloat {};
template <>
struct OnlyFloat<float> {
  using Type = float;
};
}  // namespace anywarp::sim

#define AW_SIM_UNARY(name)                              \
  template <class T>                                    \
  typename anywarp::sim::OnlyFloat<T>::Type name(T x) { \
    return name##f(x);                                  \
  }
#define AW_SIM_BINARY(name)                                  \
  template <class T>                                         \
  typename anywarp::sim::OnlyFloat<T>::Type name(T x, T y) { \
    return name##f(x, y);                                    \
  }
// clang-format off
AW_SIM_UNARY(sqrt) AW_SIM_UNARY(rsqrt) AW_SIM_UNARY(cbrt) AW_SIM_UNARY(exp) AW_SIM_UNARY(exp2) AW_SIM_UNARY(expm1)
AW_SIM_UNARY(log) AW_SIM_UNARY(log2) AW_SIM_UNARY(log10) AW_SIM_UNARY(log1p) AW_SIM_UNARY(sin) AW_SIM_UNARY(cos)
AW_SIM_UNARY(tan) AW_SIM_UNARY(asin) AW_SIM_UNARY(acos) AW_SIM_UNARY(atan) AW_SIM_UNARY(sinh) AW_SIM_UNARY(cosh)
AW_SIM_UNARY(tanh) AW_SIM_UNARY(asinh) AW_SIM_UNARY(acosh) AW_SIM_UNARY(atanh) AW_SIM_UNARY(erf) AW_SIM_UNARY(erfc)
AW_SIM_UNARY(lgamma) AW_SIM_UNARY(tgamma) AW_SIM_UNARY(floor) AW_SIM_UNARY(ceil) AW_SIM_UNARY(trunc) AW_SIM_UNARY(rint)
AW_SIM_UNARY(round) AW_SIM_UNARY(fabs) AW_SIM_UNARY(nearbyint) AW_SIM_UNARY(logb) AW_SIM_UNARY(exp10)
AW_SIM_UNARY(erfinv) AW_SIM_UNARY(erfcinv) AW_SIM_UNARY(normcdf) AW_SIM_UNARY(normcdfinv) AW_SIM_UNARY(sinpi)
AW_SIM_UNARY(cospi) AW_SIM_UNARY(rcbrt)
AW_SIM_BINARY(fmax) AW_SIM_BINARY(fmin) AW_SIM_BINARY(fmod) AW_SIM_BINARY(pow) AW_SIM_BINARY(atan2)
AW_SIM_BINARY(hypot) AW_SIM_BINARY(copysign) AW_SIM_BINARY(fdim) AW_SIM_BINARY(remainder) AW_SIM_BINARY(nextafter)
    // clang-format on
    template <class T>
    typename anywarp::sim::OnlyFloat<T>::Type fma(T a, T b, T c) {
  return fmaf(a, b, c);
}

inline bool isnan(double x) { return __builtin_isnan(x); }
inline bool isinf(double x) { return __builtin_isinf(x); }
inline bool signbit(double x) { return __builtin_signbit(x); }
inline bool isfinite(double x) { return __builtin_isfinite(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }
inline float __expf(float x) { return expf(x); }
inline float __logf(float x) { return logf(x); }
inline float __log2f(float x) { return log2f(x); }
inline float __sinf(float x) { return sinf(x); }
inline float __cosf(float x) { return cosf(x); }
inline float __powf(float x, float y) { return powf(x, y); }

inline int __popc(unsigned bits) { return bits == 0 ? 0 : 1 + __popc(bits & (bits - 1)); }
inline int __clz(int bits) { return bits == 0 ? 32 : __builtin_clz(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline unsigned __brev(unsigned bits) {
  unsigned reversed = 0;
  for (int i = 0; i < 32; ++i) reversed = reversed << 1 | (bits >> i & 1);
  return reversed;
}
inline void __threadfence_block() { __threadfence(); }

namespace anywarp::sim {

// The simulator lets all lanes that wait at any shuffle go on together. A card keeps a lane waiting until the lanes
// that its mask names have arrived with the same mask, while those do other shuffles on the way. So a lane posts its
// mask here, behind the word that a shuffle uses, until the others do too.
struct Posted {
  unsigned long shuffled;
  unsigned long members;  // of the card's warp; 0 in a lane that is not waiting here
};

AW_SIM_UNCHECKED inline bool have_met(Lanes<Posted> posted, int lane) {
  const unsigned long members = posted[lane].members;
  for (int other = 0; other < AW_SIM_LANES; ++other) {
    if (((members & core().exchanging) >> other & 1) != 0 && posted[other].members != members) return false;
  }
  return true;
}

AW_SIM_UNCHECKED inline void converge(unsigned members) {
  if ((members >> own_lane() % 32 & 1) == 0) fail("used a warp's function in a lane that its mask leaves out");
  while (true) {
    const Lanes<Posted> posted = exchange(Posted{0, static_cast<unsigned long>(members) << (own_lane() & 32)});
    if (have_met(posted, own_lane())) break;
    int lane = 0;
    while (lane < AW_SIM_LANES && !((core().exchanging >> lane & 1) != 0 && have_met(posted, lane))) ++lane;
    if (lane == AW_SIM_LANES) fail("has lanes that wait for each other with different masks");
  }
  Lanes<Posted>{core().slots}[own_lane()].members = 0;
}

// Users' 16-bit floats have atomics of their own.
template <template <class> class Type, class Stored>
struct Operand<Type<Stored>> {};

// The word around the last element of an array may reach past its buffer, which the simulator would report.
AW_SIM_UNCHECKED inline unsigned short compare_and_swap(unsigned short* to, unsigned short old, unsigned short value) {
  check(to, sizeof *to, true);
  __atomic_compare_exchange_n(to, &old, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return old;
}

}  // namespace anywarp::sim

#define AW_COMPARE_AND_SWAP_16 anywarp::sim::compare_and_swap
#define AW_CONVERGE(members) anywarp::sim::converge(members)
