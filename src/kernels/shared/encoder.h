// What the host and the kernels of encoders share. Written in the GPU dialect: no includes.
#pragma once

namespace anywarp {

// GELU(x) = max(x, 0) - a Phi(-a), where a = min(|x|, kGeluReach) and Phi is the normal distribution function.
// log2(Phi(-a)) is nearly a parabola. With this polynomial for it, GELU is within 2e-7, and costs one exp2.
constexpr float kGeluReach = 6;
constexpr float kGeluTail0 = -0.999999344F;
constexpr float kGeluTail1 = -1.15113664F;
constexpr float kGeluTail2 = -0.458969951F;
constexpr float kGeluTail3 = -0.0531509407F;
constexpr float kGeluTail4 = 7.91624282e-3F;
constexpr float kGeluTail5 = -7.2046835e-4F;
constexpr float kGeluTail6 = 2.76612664e-5F;

// The tanh form equals x sigmoid(kGeluLinear x + kGeluCubic x^3).
constexpr float kGeluLinear = 1.59576912F;
constexpr float kGeluCubic = 0.0713548163F;

struct LayerNormArguments {
  void* out;
  float* residual;
  const void* x;
  const float* x_bias;
  const float* gain;
  const float* bias;
  float eps;
};

struct GeluArguments {
  void* out;
  const void* x;
  const float* bias;
  long long count;
};

struct MeanArguments {
  float* out;
  const float* x;
  const int* ranges;  // [rows of out][first, end]
};

struct EncoderAttentionArguments {
  void* out;
  const void* qkv;
  const float* bias;
  const float* angles;
  const int* starts;
  float scale;  // of the scores
};

}  // namespace anywarp
