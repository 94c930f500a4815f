// One struct for each stored type. Every kernel reaches weights and the cache through these alone:
//   widen, narrow  convert a vector of plain elements
//   kPairBytes     the size of two columns of a panel
//   decode         kLanes rows of one of those two columns
//   Multiplier     how the matmul multiplies them
#pragma once

#include <cstddef>

#include "kernels/cpu/gemm/panel.h"
#include "kernels/cpu/simd/vector.h"

namespace anywarp::cpu::ANYWARP_SIMD_BUILD {

struct Float32;

// A pair of columns takes kSteps multiplications, each by one 32-bit word of a token's operand.
template <class Type>
struct DecodingMultiplier {
  using Operand = Float32;
  static constexpr int kSteps = 2;

  static Floats weights(const std::byte* pair, int64_t step, int64_t row) { return Type::decode(pair, step, row); }
  static Floats operand(const std::byte* word) { return broadcast(*reinterpret_cast<const float*>(word)); }
  static Floats accumulate(Floats weights, Floats x, Floats sum) { return multiply_add(weights, x, sum); }
};

struct Float32 {
  using Element = float;
  using Vector = Floats;
  using Multiplier = DecodingMultiplier<Float32>;
  static constexpr DType kDType = DType::kFloat32;
  static constexpr int64_t kPairBytes = 128;

  static Floats widen(Floats x) { return x; }
  static Floats narrow(Floats x) { return x; }
  static Floats decode(const std::byte* pair, int64_t col, int64_t row) {
    return load(pair + (col * kPanelRows + row) * sizeof(Element));
  }
};

struct Float16 {
  using Element = uint16_t;
  using Vector = Halves;
  using Multiplier = DecodingMultiplier<Float16>;
  static constexpr int64_t kPairBytes = 64;

  static Floats widen(Halves x) { return from_float16(x); }
  static Halves narrow(Floats x) { return to_float16(x); }
  static Floats decode(const std::byte* pair, int64_t col, int64_t row) {
    return widen(load<Halves>(pair + (col * kPanelRows + row) * sizeof(Element)));
  }
};

#if defined(ANYWARP_SIMD_BFLOAT16_DOT)
struct DotMultiplier {
  struct Operand {
    using Element = uint16_t;
    static constexpr DType kDType = DType::kBFloat16;
    static Halves narrow(Floats x) { return to_bfloat16(x); }
  };
  static constexpr int kSteps = 1;

  static Floats weights(const std::byte* pair, int64_t /*step*/, int64_t row) { return load(pair + row * 4); }
  static Floats operand(const std::byte* word) { return Floats(Words{} + *reinterpret_cast<const uint32_t*>(word)); }
  static Floats accumulate(Floats weights, Floats x, Floats sum) { return dot_bfloat16(Words(weights), Words(x), sum); }
};
#endif

struct BFloat16 {
  using Element = uint16_t;
  using Vector = Halves;
#if defined(ANYWARP_SIMD_BFLOAT16_DOT)
  using Multiplier = DotMultiplier;
#else
  using Multiplier = DecodingMultiplier<BFloat16>;
#endif
  static constexpr int64_t kPairBytes = 64;

  static Floats widen(Halves x) { return Floats(zero_extend(x) << 16); }
  static Halves narrow(Floats x) {
    const auto bits = Words(x);
    const Words rounded = (bits & 0x7fffffff) > 0x7f800000 ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1);
    return __builtin_convertvector(rounded >> 16, Halves);
  }
  static Floats decode(const std::byte* pair, int64_t col, int64_t row) {
    const auto both = load<Words>(pair + row * 4);
    return Floats(col == 0 ? both << 16 : both & 0xffff0000);
  }
};

}  // namespace anywarp::cpu::ANYWARP_SIMD_BUILD
