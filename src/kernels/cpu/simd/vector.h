// The vector layer. An instruction set's header gives the types, whose operators are the compiler's, and the few
// operations that have no operator; max(a, b) is b if either is NaN. The rest is built from those here.
//
// For quantised weights it also gives:
//   sign_extend     kLanes bytes from memory, as 16 bits each
//   low_bytes       the lowest byte of each lane
//   look_up         for each byte below 16, that entry of a table which is repeated every 16 bytes
// and either dot_bytes (a sum plus, in each lane, the dot product of 4 unsigned and 4 signed bytes) or its parts:
//   multiply_pairs  dot products of 2 unsigned and 2 signed bytes, which must fit in 16 bits; or both signed
//   add_pairs       the sum of each lane's two halves
//
// Everything under simd/ lives in a namespace of its build, and calls no inline function or template from outside it,
// the standard library's included: the linker keeps one copy of such a function, perhaps one that an old CPU cannot
// run.
#pragma once

#include <cstdint>
#include <cstring>

#include "core/activation.h"
#include ANYWARP_SIMD_HEADER

// Sums stay in registers only if their loops are unrolled and their calls inlined. Under emulation or sanitizers that
// only slows the compiler.
#if defined(ANYWARP_SIMD_ROLLED)
#define ANYWARP_UNROLL _Pragma("GCC unroll 1")
#define ANYWARP_INLINE inline
#define ANYWARP_FLATTEN
#else
#define ANYWARP_UNROLL _Pragma("GCC unroll 16")
#define ANYWARP_INLINE [[gnu::always_inline]] inline
#define ANYWARP_FLATTEN [[gnu::flatten]]
#endif

namespace anywarp::cpu::ANYWARP_SIMD_BUILD {

constexpr float kInfinity = __builtin_inff();
constexpr float kLog2E = 1.44269504F;

constexpr int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

// The first `count` lanes, at any alignment. The others load as zero.
template <class Vector = Floats>
inline Vector load(const void* from, int64_t count = kLanes) {
  Vector vector{};
  std::memcpy(&vector, from, count * sizeof vector[0]);
  return vector;
}

template <class Vector>
inline void store(void* to, Vector vector, int64_t count = kLanes) {
  std::memcpy(to, &vector, count * sizeof vector[0]);
}

// Calls body(index, lanes) over [0, count). Only the last call can have fewer than kLanes.
template <class Body>
[[gnu::always_inline, gnu::flatten]] inline void for_each_vector(int64_t count, const Body& body) {
  int64_t index = 0;
  for (; index + kLanes <= count; index += kLanes) body(index, kLanes);
  if (index < count) body(index, (count - index) % kLanes);
}

// Into the L2 cache, which can have more misses in flight than L1. It must be inlined, or GCC drops the call as
// useless.
[[gnu::always_inline]] inline void prefetch(const void* line) { __builtin_prefetch(line, 0, 2); }

inline Floats broadcast(float value) { return value - Floats{}; }

template <class Combine>
inline float reduce(Floats x, const Combine& combine) {
  ANYWARP_UNROLL
  for (int half = kLanes / 2; half > 0; half /= 2) {
    Floats partner = x;
    ANYWARP_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) partner[lane] = x[lane ^ half];
    x = combine(x, partner);
  }
  return x[0];
}

inline float sum_of(Floats x) {
  return reduce(x, [](Floats a, Floats b) { return a + b; });
}

inline float max_of(Floats x) {
  return reduce(x, [](Floats a, Floats b) { return max(a, b); });
}

// 2^x for x <= 0, within 2e-7 of it. Zero from -127 down, and NaN for NaN.
inline Floats exp2(Floats x) {
  constexpr float kRounder = 0x1.8p23F + 127;  // adding it leaves round(x) + 127 in the low bits
  x = max(broadcast(-127), x);
  const Floats rounded = x + kRounder;
  const Floats fraction = x - (rounded - kRounder);
  Floats power = broadcast(1.3264727e-3F);
  power = multiply_add(power, fraction, broadcast(9.6715129e-3F));
  power = multiply_add(power, fraction, broadcast(5.5507337e-2F));
  power = multiply_add(power, fraction, broadcast(2.4022242e-1F));
  power = multiply_add(power, fraction, broadcast(6.9314698e-1F));
  power = multiply_add(power, fraction, broadcast(1));
  return power * Floats(Words(rounded) << 23);
}

// x * sigmoid(gate)
inline Floats times_sigmoid(Floats x, Floats gate) {
  const Floats small = exp2(Floats(Words(gate * kLog2E) | 0x80000000));  // e^-|gate|
  return (gate < 0 ? x * small : x) / (1 + small);
}

inline Floats silu(Floats x) { return times_sigmoid(x, x); }

// activation(gate) * up. The clamps keep a NaN.
ANYWARP_INLINE Floats activate(Floats gate, Floats up, const Activation& activation) {
  if (activation.limit > 0) {
    const Floats limit = broadcast(activation.limit);
    gate = -max(-limit, -gate);
    up = max(-limit, -max(-limit, -up));
  }
  const bool shifted = activation.kind == Activation::kShiftedSwiglu;
  const Floats steep = activation.kind == Activation::kGeluTanh ? gate * (1.59576912F + 0.0713548163F * gate * gate)
                                                                : gate * (shifted ? 1.702F : 1.0F);
  return times_sigmoid(gate, steep) * (shifted ? up + 1 : up);
}

}  // namespace anywarp::cpu::ANYWARP_SIMD_BUILD
