// CUDA's two 16-bit floats and their operators, with no vendor's header. Each operation is done in float32 and rounded.
// For + - * / and square roots that is the correctly rounded result, as float32 has over twice their digits.
#pragma once

#include "kernels/gpu/user/rounding.h"

namespace anywarp::user {

template <class Bits>
struct Narrow {
  using Stored = Bits;
  Stored stored;

  Narrow() = default;
  AW_DEVICE Narrow(Stored bits) : stored(bits) {}
  AW_DEVICE Narrow(float value) : stored(from_float<Stored>(value)) {}
  template <class T, If<kIsNumber<T>> = 0>
  AW_DEVICE Narrow(T value) : Narrow(to_odd_float(value)) {}
  template <class T, class = typename T::Stored>
  AW_DEVICE Narrow(T other) : Narrow(to_float(other.stored)) {}

  AW_DEVICE operator float() const { return to_float(stored); }
  template <class T, If<kIsInteger<T>> = 0>
  AW_DEVICE operator T() const {
    if constexpr (kSame<T, bool>) {
      return (stored.bits & 0x7fff) != 0;
    } else {
      return to_integer<T>(to_float(stored), kTowardZero);
    }
  }

  AW_DEVICE Narrow operator+() const { return *this; }
  AW_DEVICE Narrow operator-() const { return Stored{u16(stored.bits ^ 0x8000)}; }
  AW_DEVICE Narrow& operator++() { return *this = float(*this) + 1; }
  AW_DEVICE Narrow& operator--() { return *this = float(*this) - 1; }
  AW_DEVICE Narrow operator++(int) {
    const Narrow before = *this;
    ++*this;
    return before;
  }
  AW_DEVICE Narrow operator--(int) {
    const Narrow before = *this;
    --*this;
    return before;
  }
};

template <class T>
struct Exactly {
  using Type = T;
};

// CUDA refuses a 16-bit float beside another type. Here it counts as a float32 there.
// clang-format off
#define AW_MIXED_OPERATOR(op)                                       \
  template <class S, class T, If<kIsNumber<T> || __is_enum(T)> = 0> \
  AW_DEVICE auto operator op(Narrow<S> a, T b) { return float(a) op b; } \
  template <class S, class T, If<kIsNumber<T> || __is_enum(T)> = 0> \
  AW_DEVICE auto operator op(T a, Narrow<S> b) { return a op float(b); }

#define AW_NARROW_COMPARISON(op) \
  AW_MIXED_OPERATOR(op)          \
  template <class S>             \
  AW_DEVICE bool operator op(Narrow<S> a, Narrow<S> b) { return float(a) op float(b); }

// As in CUDA, `a += b` rounds b first.
#define AW_NARROW_ARITHMETIC(op, assign)                                                                   \
  AW_MIXED_OPERATOR(op)                                                                                    \
  template <class S>                                                                                       \
  AW_DEVICE Narrow<S> operator op(Narrow<S> a, Narrow<S> b) { return unfused(float(a) op float(b)); }      \
  template <class S>                                                                                       \
  AW_DEVICE Narrow<S>& operator assign(Narrow<S>& a, typename Exactly<Narrow<S>>::Type b) { return a = a op b; } \
  template <class S, class T, If<kIsNumber<T>> = 0>                                                        \
  AW_DEVICE T& operator assign(T& a, Narrow<S> b) { return a assign float(b); }

AW_NARROW_COMPARISON(==) AW_NARROW_COMPARISON(!=) AW_NARROW_COMPARISON(<)
AW_NARROW_COMPARISON(<=) AW_NARROW_COMPARISON(>) AW_NARROW_COMPARISON(>=)
AW_NARROW_ARITHMETIC(+, +=) AW_NARROW_ARITHMETIC(-, -=) AW_NARROW_ARITHMETIC(*, *=) AW_NARROW_ARITHMETIC(/, /=)
// clang-format on

}  // namespace anywarp::user

using aw_half = anywarp::user::Narrow<anywarp::f16>;
using aw_bfloat16 = anywarp::user::Narrow<anywarp::bf16>;
