// Compiled for AMX, and for the tests' model of it, as build.cpp is for each instruction set.
#include "kernels/cpu/gemm/amx_primitives.h"
#include "kernels/cpu/simd/amx_multiply.h"

namespace anywarp::cpu {
namespace ANYWARP_SIMD_BUILD {

constexpr AmxPrimitives kPrimitives{
    .configure_bfloat16 = configure<kAmxBFloat16Tokens, kAmxStepCols / 2>,
    .multiply_bfloat16 = multiply_bfloat16,
    .configure_bytes = {configure<kAmxQuantTokens, kChunkSteps>, configure<kAmxQuantTokens, kChunkSteps / 2>},
    .multiply_bytes = {multiply_bytes<1>, multiply_bytes<2>},
    .release = release,
};

}  // namespace ANYWARP_SIMD_BUILD

extern constinit const AmxPrimitives ANYWARP_SIMD_TABLE = ANYWARP_SIMD_BUILD::kPrimitives;

}  // namespace anywarp::cpu
