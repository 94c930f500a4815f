// Ranges and random numbers, shared so that a seed draws the same on every device. Written in the GPU dialect.
#pragma once

#include "kernels/shared/array_functions.h"

namespace anywarp::arrays {

enum Generator { kRange, kRandomBits, kUniform, kNormal };

struct RandomBits {
  ULong low;
  ULong high;
};

// Philox4x32-10, of Salmon and others, "Parallel random numbers: as easy as 1, 2, 3" (2011).
AW_DEVICE RandomBits philox(ULong counter, ULong seed) {
  constexpr ULong kWord = 0xffffffffU;
  RandomBits state = {counter, 0};
  for (unsigned round = 0; round < 10; ++round) {
    const unsigned key_low = static_cast<unsigned>(seed) + round * 0x9e3779b9U;
    const unsigned key_high = static_cast<unsigned>(seed >> 32) + round * 0xbb67ae85U;
    const ULong first = (state.low & kWord) * 0xd2511f53U;
    const ULong second = (state.high & kWord) * 0xcd9e8d57U;
    state = {second << 32 | ((second ^ state.low) >> 32 ^ key_low),
             first << 32 | ((first ^ state.high) >> 32 ^ key_high)};
  }
  return state;
}

// NumPy rounds a product before it adds to it, but compilers fuse the two. They cannot through a change of the bits,
// although this one touches only a NaN.
template <class Work>
AW_DEVICE Work unfused(Work value) {
  union {
    Work value;
    unsigned low_bits;
  } both = {value};
  both.low_bits |= value != value ? 1U : 0U;  // NOLINT(misc-redundant-expression)
  return both.value;
}

template <class Work>
AW_DEVICE Work generate(const GenerateArguments& args, Long index) {
  if (args.generator == kRange) {
    const Work distance = unfused(evaluate(kMultiply, static_cast<Work>(index), from_bits<Work>(args.step)));
    return evaluate(kAdd, from_bits<Work>(args.start), distance);
  }
  const RandomBits bits = philox(args.start + index, args.step);
  if constexpr (kIsReal<Work>) {
    // No more digits than the result holds, or it could round to 1.
    const int digits = args.out.type == kBF16 ? 8 : args.out.type == kF16 ? 11 : args.out.type == kF32 ? 24 : 53;
    if (args.generator == kUniform) return static_cast<Work>(bits.low & ~0ULL << (64 - digits)) * 0x1p-64F;
    // Box and Muller's transform.
    const Work radius = evaluate(kSqrt, -2 * evaluate(kLog, static_cast<Work>(bits.low | 1) * 0x1p-64F));
    return radius * evaluate(kCos, static_cast<Work>(bits.high) * 0x1p-64F * static_cast<Work>(6.283185307179586));
  } else {
    return static_cast<Work>(bits.low);
  }
}

}  // namespace anywarp::arrays
