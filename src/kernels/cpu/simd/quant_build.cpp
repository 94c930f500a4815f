// Compiled once per instruction set, as build.cpp is.
#include <utility>

#include "kernels/cpu/quant/quant_primitives.h"
#include "kernels/cpu/simd/codebook_decode.h"
#include "kernels/cpu/simd/fp8.h"
#include "kernels/cpu/simd/quant_multiply.h"

namespace anywarp::cpu {
namespace ANYWARP_SIMD_BUILD {

template <class Code, int... kIndex>
consteval CodePrimitives code_primitives(std::integer_sequence<int, kIndex...> /*tile_sizes*/) {
  CodePrimitives primitives{.round = round<Code::kRuns>,
                            .multiply_packed = {multiply_packed<Code, 1>},
                            .multiply = {multiply_decoded<typename Code::Dot, Code::kRuns, kIndex + 1>...},
                            .decode = decode<Code>};
  if constexpr (kIsCentred<typename Code::Dot>) primitives.round = round_centred<Code::Dot::kBias>;
  if constexpr (!kIsUnpacked<Code>) {
    primitives.multiply_packed[1] = multiply_packed<Code, 2>;
    primitives.multiply_packed[2] = multiply_packed<Code, 3>;
    primitives.multiply_packed[3] = multiply_packed<Code, 4>;
  }
  return primitives;
}

template <class... Code, size_t... kCodebook>
consteval QuantPrimitives quant_primitives(std::index_sequence<kCodebook...> /*codebooks*/) {
  constexpr auto kTileSizes = std::make_integer_sequence<int, kQuantTileTokens>();
  return {.tile_tokens = kQuantTileTokens,
          .codes = {code_primitives<Code>(kTileSizes)...,
                    code_primitives<CodebookCodes<*codebooks::kAll[kCodebook]>>(kTileSizes)...},
          .decode_fp8 = decode_fp8,
          .multiply_fp8 = multiply_fp8};
}

// In the order of Codes.
constexpr QuantPrimitives kQuantPrimitives =
    quant_primitives<LinearCodes<2, 16>, LinearCodes<3, 16>, LinearCodes<4>, LinearCodes<5>, LinearCodes<6, 16>,
                     LinearCodes<8>, LinearCodes<2>, Iq4Codes, Fp4Codes<32>, Fp4Codes<16>>(
        std::make_index_sequence<codebooks::kAll.size()>());

}  // namespace ANYWARP_SIMD_BUILD

extern constinit const QuantPrimitives ANYWARP_SIMD_TABLE = ANYWARP_SIMD_BUILD::kQuantPrimitives;

}  // namespace anywarp::cpu
