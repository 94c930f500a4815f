// The constants of limits.h, float.h and math.h. Some compilers define a few of them already, and some none.
#pragma once

#include "kernels/gpu/dialect.h"

#ifndef INT_MAX
#define CHAR_BIT 8
#define SHRT_MAX 0x7fff
#define SHRT_MIN (-SHRT_MAX - 1)
#define USHRT_MAX 0xffff
#define UCHAR_MAX 0xff
#define INT_MAX 0x7fffffff
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX 0xffffffffu
#define LLONG_MAX 0x7fffffffffffffffLL
#define LLONG_MIN (-LLONG_MAX - 1)
#define ULLONG_MAX 0xffffffffffffffffULL
#endif

#ifndef FLT_MAX
#define FLT_MAX 0x1.fffffep127f
#define FLT_MIN 0x1p-126f
#define FLT_EPSILON 0x1p-23f
#define DBL_MAX 0x1.fffffffffffffp1023
#define DBL_MIN 0x1p-1022
#define DBL_EPSILON 0x1p-52
#endif

#ifndef INFINITY
#define INFINITY (anywarp::infinity())
#endif
#ifndef NAN
#define NAN (__uint_as_float(0x7fc00000u))
#endif
#ifndef M_PI
#define M_PI 3.14159265358979323846
#endif
