// Compiled once per instruction set, as build.cpp is.
#include <utility>

#include "kernels/cpu/quant/quant_primitives.h"
#include "kernels/cpu/simd/fp8.h"
#include "kernels/cpu/simd/quant_multiply.h"

namespace anywarp::cpu {
namespace ANYWARP_SIMD_BUILD {

template <class Code, int... kIndex>
consteval CodePrimitives code_primitives(std::integer_sequence<int, kIndex...> /*tile_sizes*/) {
  return {.round = round<Code::kRuns>,
          .multiply_packed = {multiply_packed<Code, 1>, multiply_packed<Code, 2>, multiply_packed<Code, 3>,
                              multiply_packed<Code, 4>},
          .multiply = {multiply_decoded<typename Code::Dot, Code::kRuns, kIndex + 1>...},
          .decode = decode<Code>};
}

template <class... Code>
consteval QuantPrimitives quant_primitives() {
  return {.tile_tokens = kQuantTileTokens,
          .codes = {code_primitives<Code>(std::make_integer_sequence<int, kQuantTileTokens>())...},
          .decode_fp8 = decode_fp8,
          .multiply_fp8 = multiply_fp8};
}

constexpr QuantPrimitives kQuantPrimitives =
    quant_primitives<LinearCodes<2, 16>, LinearCodes<3, 16>, LinearCodes<4>, LinearCodes<5>, LinearCodes<6, 16>,
                     LinearCodes<8>, Iq4Codes, Fp4Codes>();  // in the order of Codes

}  // namespace ANYWARP_SIMD_BUILD

extern constinit const QuantPrimitives ANYWARP_SIMD_TABLE = ANYWARP_SIMD_BUILD::kQuantPrimitives;

}  // namespace anywarp::cpu
