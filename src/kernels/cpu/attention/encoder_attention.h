#pragma once

#include "kernels/cpu/kernels.h"

namespace anywarp::cpu {

// Attention without a mask or a cache, as ops::encoder_attention() describes it.
struct EncoderAttention {
  float* out = nullptr;           // [tokens, heads * head_dim]
  const float* qkv = nullptr;     // [tokens, 3 * heads * head_dim]
  const float* bias = nullptr;    // [3 * heads * head_dim], optional
  const float* angles = nullptr;  // [tokens, head_dim], optional
  float scale = 1;                // of the scores
  int heads = 0;
  int head_dim = 0;
  DType dtype = DType::kFloat32;  // bfloat16 lets a CPU that has such dot products round the operands
  int64_t tokens = 0;
  std::span<const int32_t> starts;
};

// Depends on sizes alone, and never shrinks as tokens grow.
int64_t scratch_bytes(const EncoderAttention& attention, int threads);

// A sequence's result is the same, bit for bit, whatever the other sequences and the number of threads.
void run(const Runner& runner, const EncoderAttention& attention);

}  // namespace anywarp::cpu
