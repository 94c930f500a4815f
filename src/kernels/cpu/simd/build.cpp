// Compiled once per instruction set: cmake/cpu_kernels.cmake sets the ANYWARP_SIMD macros and the compiler's flags.
#include <utility>

#include "kernels/cpu/primitives.h"
#include "kernels/cpu/simd/delta.h"
#include "kernels/cpu/simd/encoder_rows.h"
#include "kernels/cpu/simd/multiply.h"
#include "kernels/cpu/simd/rows.h"
#include "kernels/cpu/simd/tiles.h"

namespace anywarp::cpu {
namespace ANYWARP_SIMD_BUILD {

template <class Type, int... kIndex>
consteval TypePrimitives type_primitives(std::integer_sequence<int, kIndex...> /*tile_sizes*/) {
  using Operand = typename Type::Multiplier::Operand;
  return {.operand = Operand::kDType,
          .multiply = {multiply<Type, kIndex + 1>...},
          .decode_panel = decode_panel<Type>,
          .store_operand = store_operand<Operand>,
          .softmax = softmax<Operand>,
          .widen = widen<Type>,
          .narrow = narrow<Type>};
}

constexpr std::make_integer_sequence<int, kTileTokens> kTileSizes;

constexpr Primitives kPrimitives{
    .tile_tokens = kTileTokens,
    .types = {type_primitives<Float32>(kTileSizes), type_primitives<Float16>(kTileSizes),
              type_primitives<BFloat16>(kTileSizes)},
    .store_output = store_output,
    .add = add,
    .glu = glu,
    .inverse_rms = inverse_rms,
    .scale = scale,
    .layer_norm = layer_norm,
    .gelu = gelu,
    .rotate = rotate,
    .convolve = convolve,
    .delta_step = delta_step,
    .decode_int8 = decode_cache_codes<false>,
    .decode_fp8 = decode_cache_codes<true>,
    .argmax = argmax,
    .exp_sum = exp_sum,
    .read = read,
};

}  // namespace ANYWARP_SIMD_BUILD

extern constinit const Primitives ANYWARP_SIMD_TABLE = ANYWARP_SIMD_BUILD::kPrimitives;

}  // namespace anywarp::cpu
