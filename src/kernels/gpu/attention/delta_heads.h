// What the kernels of the gated delta rule share.
// Constants: kKeyHeads, kValueHeads, kKeyDim, kValueDim, kTaps, kTiled, kSigmoidGate.
#pragma once

#include "kernels/shared/delta.h"

namespace anywarp {

// A token's row has the channels of the convolution (queries, keys, values), then gates, strengths and time steps.
constexpr int kKeyWidth = kKeyHeads * kKeyDim;
constexpr int kValueWidth = kValueHeads * kValueDim;
constexpr int kChannels = 2 * kKeyWidth + kValueWidth;
constexpr int kRowWidth = kChannels + kValueWidth + 2 * kValueHeads;
constexpr int kGroup = kValueHeads / kKeyHeads;

// A state is [kValueHeads][kValueDim][kKeyDim], and then the last inputs of the convolution: [kTaps][kChannels].
// Position p lies in row p % kTaps there, so a token never overwrites a row that it reads.
constexpr int kMemoryFloats = kValueWidth * kKeyDim;
constexpr int kStateFloats = kMemoryFloats + kTaps * kChannels;

AW_DEVICE int key_head_of(int head) { return kTiled ? head % kKeyHeads : head / kGroup; }
AW_DEVICE const float* row_of(const DeltaArguments& args, int token) { return args.x + i64(token) * kRowWidth; }

AW_DEVICE float* memory_of(const DeltaArguments& args, int state, int head, int value) {
  return args.states + i64(state) * kStateFloats + (head * kValueDim + value) * kKeyDim;
}

AW_DEVICE float* past_input(const DeltaArguments& args, int state, int position) {
  return args.states + i64(state) * kStateFloats + kMemoryFloats + position % kTaps * kChannels;
}

// `index` counts through a head's query, its key, and its values from `first_value` on.
AW_DEVICE int channel_of(int head, int first_value, int index) {
  if (index >= 2 * kKeyDim) return 2 * kKeyWidth + head * kValueDim + first_value + index - 2 * kKeyDim;
  return index / kKeyDim * kKeyWidth + key_head_of(head) * kKeyDim + index % kKeyDim;
}

// How strongly a token writes to a head's memory.
AW_DEVICE float strength_of(const float* row, int head) { return sigmoid(row[kChannels + kValueWidth + head]); }

// The base-2 logarithm of what is left of a head's memory after a token.
AW_DEVICE float log_decay_of(const DeltaArguments& args, const float* row, int head) {
  const float step = row[kChannels + kValueWidth + kValueHeads + head] + args.step_bias[head];
  const float small = exp2f(-kLog2E * fabsf(step));
  const float log_of_one_more = small < 0x1p-7f ? small * (1 - small * (0.5f - small / 3)) : logf(1 + small);
  return -kLog2E * exp2f(kLog2E * args.log_rates[head]) * (fmaxf(step, 0.0f) + log_of_one_more);
}

AW_DEVICE float inverse_length(float squares) { return rsqrtf(squares + kDeltaLengthEps); }

AW_DEVICE float output_gate(float x) { return kSigmoidGate ? sigmoid(x) : silu(x); }

// A warp normalises and gates one head of args.recalled. All warps of the block must call it.
template <class Out>
AW_DEVICE void finish_head(const DeltaArguments& args, int token, int head, bool stores) {
  constexpr int kShare = divide_up(kValueDim, kWarpSize);
  const i64 first = i64(token) * kValueWidth + head * kValueDim;
  float recalled[kShare], factors[kShare], squares = 0;
  AW_UNROLL
  for (int j = 0; j < kShare; ++j) {
    const int i = j * kWarpSize + lane();
    recalled[j] = i < kValueDim ? args.recalled[first + i] : 0.0f;
    factors[j] =
        i < kValueDim ? args.gain[i] * output_gate(row_of(args, token)[kChannels + head * kValueDim + i]) : 0.0f;
    squares += recalled[j] * recalled[j];
  }
  const float scale = rsqrtf(warp_reduce(squares, Sum{}) / kValueDim + args.eps);
  AW_UNROLL
  for (int j = 0; j < kShare; ++j) {
    const int i = j * kWarpSize + lane();
    if (stores && i < kValueDim)
      static_cast<Out*>(args.out)[first + i] = from_float<Out>(recalled[j] * scale * factors[j]);
  }
}

}  // namespace anywarp
