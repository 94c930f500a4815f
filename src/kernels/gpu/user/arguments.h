// How Python's values become the parameters of a RawKernel. Each takes the type that the parameter has.
#pragma once

#include "kernels/gpu/user/bytes.h"
#include "kernels/gpu/user/halves.h"

namespace anywarp::user {

template <class T>
constexpr bool kIsPointer = false;
template <class T>
constexpr bool kIsPointer<T*> = true;

struct Pointer {
  void* address;

  template <class T>
  AW_DEVICE operator T() const {
    static_assert(kIsPointer<T>, "an array was passed for a parameter that is not a pointer");
    return static_cast<T>(address);
  }
};

// In both widths, since some cards cannot convert a double.
struct Real {
  double wide;
  float narrow;
  float odd;  // rounded to odd, on the way to 16 bits

  template <class T>
  AW_DEVICE operator T() const {
    static_assert(kSame<T, float> || kSame<T, double> || __is_class(T),
                  "a float was passed for a parameter that is an integer or a pointer");
    if constexpr (kSame<T, double>) {
      return wide;
    } else {
      return kSame<T, aw_half> || kSame<T, aw_bfloat16> ? odd : narrow;
    }
  }
};

// For complex<T>, cuComplex and the like, in both widths.
struct ComplexNumber {
  char wide[16];
  char narrow[8];

  template <class T>
  AW_DEVICE operator T() const {
    static_assert(__is_class(T) && (sizeof(T) == 8 || sizeof(T) == 16), "a complex number was passed for another type");
    T value;
    copy_bytes<sizeof(T)>(&value, sizeof(T) == 8 ? narrow : wide);
    return value;
  }
};

template <int kBytes>
struct alignas(8) Record {
  char bytes[kBytes];

  template <class T>
  AW_DEVICE operator T() const {
    static_assert(sizeof(T) == kBytes, "a NumPy record was passed for a parameter of another size");
    T value;
    copy_bytes<kBytes>(&value, bytes);
    return value;
  }
};

}  // namespace anywarp::user
