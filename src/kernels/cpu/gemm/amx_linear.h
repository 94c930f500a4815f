// Matmuls of many tokens on AMX, for bfloat16 weights and for quantised ones other than FP8.
#pragma once

#include <cstdint>

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/quant/quantized.h"

namespace anywarp::cpu {

// With fewer tokens, the vector kernels keep up with the memory or have less to set up.
constexpr int64_t kAmxLeastBFloat16Tokens = 8;
constexpr int64_t kAmxLeastQuantTokens = 8;
constexpr int64_t kAmxLeastShortRunTokens = 12;  // runs of 16 columns leave twice as much to scale

bool suits_amx(const Linear& linear);
bool suits_amx(const QuantLinear& linear);

// Zero for a matmul that does not suit.
int64_t amx_scratch_bytes(const Linear& linear, int threads);
int64_t amx_scratch_bytes(const QuantLinear& linear, int threads);

void run_on_amx(const Runner& runner, const Linear& linear);
void run_on_amx(const Runner& runner, const QuantLinear& linear);

}  // namespace anywarp::cpu
