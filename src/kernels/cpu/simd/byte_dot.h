// Exact dot products of unsigned codes and signed activations: each lane adds four of each, step after step.
#pragma once

#include "kernels/cpu/simd/vector.h"

namespace anywarp::cpu::ANYWARP_SIMD_BUILD {

inline Floats to_floats(Ints x) { return __builtin_convertvector(x, Floats); }

// A dot product takes kBias off each code. `step` counts from 0 to kSteps, and is a constant once loops are unrolled.
#if defined(ANYWARP_SIMD_BYTE_DOT)

struct FusedDot {
  static constexpr int kBias = 0;
  void add(int step, Words codes, Words x) { sum = dot_bytes(codes, x, step == 0 ? Ints{} : sum); }
  Ints sum;
};

template <int kLargestCode, int kSteps>
using ByteDot = FusedDot;

#else

// Adds kDepth steps in 16 bits before it widens them.
template <int kDepth>
struct NarrowDot {
  static constexpr int kBias = 0;

  void add(int step, Words codes, Words x) {
    const Shorts pairs = multiply_pairs(codes, x);
    narrow = in_order(step % kDepth == 0 ? pairs : narrow + pairs);
    if (step % kDepth == kDepth - 1) sum = step < kDepth ? add_pairs(narrow) : sum + add_pairs(narrow);
  }

  Shorts narrow;
  Ints sum;
};

// Two products of full bytes fit in 16 bits only if the codes are signed.
struct SignedDot {
  static constexpr int kBias = 128;

  void add(int step, Words codes, Words x) {
    const Ints quads = add_pairs(multiply_signed_pairs(codes ^ 0x80808080, x));
    sum = in_order(step == 0 ? quads : sum + quads);
  }

  Ints sum;
};

template <int kLargestCode, int kSteps>
struct ChosenDot {
  static constexpr int kFitting = 32767 / (2 * 127 * kLargestCode);
  using Type = NarrowDot<least(kSteps, kFitting >= 8 ? 8 : kFitting >= 4 ? 4 : kFitting >= 2 ? 2 : 1)>;
  static_assert(kFitting >= 1);
};

template <int kSteps>
struct ChosenDot<255, kSteps> {
  using Type = SignedDot;
};

template <int kLargestCode, int kSteps>
using ByteDot = typename ChosenDot<kLargestCode, kSteps>::Type;

#endif

}  // namespace anywarp::cpu::ANYWARP_SIMD_BUILD
