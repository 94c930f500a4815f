// CUDA's cuComplex.h: complex numbers as pairs of `x` and `y`.
#pragma once

#include "kernels/gpu/user/complex.h"

#define AW_CU_OPERATION(name, Pair, T, op)                                       \
  AW_DEVICE Pair name(Pair a, Pair b) {                                          \
    const auto z = thrust::complex<T>(a.x, a.y) op thrust::complex<T>(b.x, b.y); \
    return make_##T##2(z.real(), z.imag());                                      \
  }
#define AW_CU_COMPLEX(Width, T, f)                                                           \
  using cu##Width##Complex = T##2;                                                           \
  AW_DEVICE T##2 make_cu##Width##Complex(T real, T imag) { return make_##T##2(real, imag); } \
  AW_DEVICE T cu##Creal##f(T##2 z) { return z.x; }                                           \
  AW_DEVICE T cu##Cimag##f(T##2 z) { return z.y; }                                           \
  AW_DEVICE T cu##Cabs##f(T##2 z) { return hypot##f(z.x, z.y); }                             \
  AW_DEVICE T##2 cu##Conj##f(T##2 z) { return make_##T##2(z.x, -z.y); }                      \
  AW_CU_OPERATION(cu##Cadd##f, T##2, T, +)                                                   \
  AW_CU_OPERATION(cu##Csub##f, T##2, T, -)                                                   \
  AW_CU_OPERATION(cu##Cmul##f, T##2, T, *)                                                   \
  AW_CU_OPERATION(cu##Cdiv##f, T##2, T, /)                                                   \
  AW_DEVICE T##2 cu##Cfma##f(T##2 a, T##2 b, T##2 c) { return cu##Cadd##f(cu##Cmul##f(a, b), c); }
AW_CU_COMPLEX(Float, float, f)
AW_CU_COMPLEX(Double, double, )

using cuComplex = float2;
AW_DEVICE float2 make_cuComplex(float real, float imag) { return make_float2(real, imag); }
AW_DEVICE double2 cuComplexFloatToDouble(float2 z) { return make_double2(z.x, z.y); }
AW_DEVICE float2 cuComplexDoubleToFloat(double2 z) { return make_float2(float(z.x), float(z.y)); }
