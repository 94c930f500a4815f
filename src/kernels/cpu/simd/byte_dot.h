// Exact dot products of unsigned codes and signed activations: each lane adds four of each, step after step.
#pragma once

#include <type_traits>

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

template <int kLargestLevel, int kSteps>
using SymmetricDot = FusedDot;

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

// For codes that are levels from -kLevel to kLevel, plus kLevel. Two steps' products of such codes may pass 16 bits
// where those of their levels do not. So the sum may wrap, and `correction` takes the bias out of it again. Widening is
// a multiplication too, and this halves the number of those.
template <int kLevel>
struct CentredDot {
  static constexpr int kBias = kLevel;
  static constexpr bool kIsCentred = true;
  static_assert(4 * 127 * kLevel <= 32767);

  // An even step and the next. Each half of `correction` is kLevel times the sum of its four activations.
  void add(int step, const Words (&codes)[2], const Words (&x)[2], Words correction) {
    using Wrapping = uint16_t __attribute__((vector_size(sizeof(Shorts))));
    const Wrapping narrow =
        Wrapping(multiply_pairs(codes[0], x[0])) - Wrapping(correction) + Wrapping(multiply_pairs(codes[1], x[1]));
    sum = in_order(step == 0 ? add_pairs(Shorts(narrow)) : sum + add_pairs(Shorts(narrow)));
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

// For codes that are levels from -kLargestLevel to kLargestLevel, plus kLargestLevel.
template <int kLargestLevel, int kSteps>
using SymmetricDot = std::conditional_t<ChosenDot<2 * kLargestLevel, kSteps>::kFitting == 1, CentredDot<kLargestLevel>,
                                        ByteDot<2 * kLargestLevel, kSteps> >;

#endif

template <class Dot>
constexpr bool kIsCentred = requires {
  Dot::kIsCentred;
};

}  // namespace anywarp::cpu::ANYWARP_SIMD_BUILD
