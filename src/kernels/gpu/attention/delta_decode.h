// The gated delta rule for sequences with one new token, with the convolution before it and the norm after it.
//
// The grid is strips of 16 values x heads x sequences, so one sequence fills a card. A block holds its strip of the
// memory in registers, fetched while the previous kernel still runs, and the last of a head's blocks applies the norm.
// Constants: those of delta_heads.h, and Out.
#include "kernels/gpu/attention/delta_heads.h"

namespace anywarp {

constexpr int kRowLanes = kThreads / kDeltaStrip;  // the lanes that share one row of the memory
constexpr int kRuns = kKeyDim / (4 * kRowLanes);
constexpr int kInputs = 2 * kKeyDim + kDeltaStrip;
constexpr int kRounds = (kInputs + kThreads - 1) / kThreads;

AW_DEVICE float row_sum(float share) { return warp_reduce<1, kRowLanes>(share, Sum{}); }

AW_KERNEL delta_decode(const DeltaArguments args) {
  release_next_kernel();
  const int token = args.first_sequence + block_z();  // decoding sequences come first, so sequence i holds token i
  const int head = block_y(), first_value = block_x() * kDeltaStrip;
  const int value = first_value + thread_index() / kRowLanes, first_col = thread_index() % kRowLanes * 4;
  const int position = args.sequences[token].cached;
  const StateRows state = args.state_rows[token];

  float memory[kRuns][4] = {};
  AW_UNROLL
  for (int run = 0; run < kRuns; ++run) {
    if (position > 0) load_run(memory[run], memory_of(args, state.from, head, value) + first_col + run * 4 * kRowLanes);
  }
  float inputs[kRounds][kTaps], weights[kRounds][kTaps];
  AW_UNROLL
  for (int round = 0; round < kRounds; ++round) {
    const int channel = channel_of(head, first_value, smaller(round * kThreads + thread_index(), kInputs - 1));
    AW_UNROLL
    for (int tap = 0; tap < kTaps; ++tap) {
      const int past = position - (kTaps - 1) + tap;
      weights[round][tap] = args.taps[tap * kChannels + channel];
      inputs[round][tap] = tap < kTaps - 1 && past >= 0 ? past_input(args, state.from, past)[channel] : 0.0f;
    }
  }
  await_previous_kernel();

  const float* row = row_of(args, token);
  AW_UNROLL
  for (int round = 0; round < kRounds; ++round)
    inputs[round][kTaps - 1] =
        row[channel_of(head, first_value, smaller(round * kThreads + thread_index(), kInputs - 1))];
  const float decay = exp2f(log_decay_of(args, row, head)), strength = strength_of(row, head);
  const bool keeps_keys = block_x() == 0 && (kTiled ? head < kKeyHeads : head % kGroup == 0);
  AW_SHARED float mixed[kInputs];
  AW_UNROLL
  for (int round = 0; round < kRounds; ++round) {
    const int index = round * kThreads + thread_index();
    if (index >= kInputs) continue;
    float sum = 0;
    AW_UNROLL
    for (int tap = 0; tap < kTaps; ++tap) {
      sum += weights[round][tap] * inputs[round][tap];
      const int past = position - (kTaps - 1) + tap;
      const bool is_news = tap == kTaps - 1 || (state.from != state.to && past >= 0);
      if (is_news && (keeps_keys || index >= 2 * kKeyDim))
        past_input(args, state.to, past)[channel_of(head, first_value, index)] = inputs[round][tap];
    }
    mixed[index] = silu(sum);
  }
  barrier();

  float keys[kRuns][4], query_squares = 0, key_squares = 0, overlap = 0, by_query = 0, by_key = 0;
  AW_UNROLL
  for (int i = 0; i < 4 * kRuns; ++i) {
    const int col = first_col + i / 4 * 4 * kRowLanes + i % 4;
    const float query = mixed[col], key = keys[i / 4][i % 4] = mixed[kKeyDim + col];
    query_squares += query * query;
    key_squares += key * key;
    overlap += query * key;
    by_query += memory[i / 4][i % 4] * query;
    by_key += memory[i / 4][i % 4] * key;
  }
  const float key_scale = inverse_length(row_sum(key_squares));
  const float query_scale = inverse_length(row_sum(query_squares)) * rsqrtf(float(kKeyDim));
  const float wanted = mixed[2 * kKeyDim + value - first_value];
  const float change = strength * (wanted - decay * key_scale * row_sum(by_key)) * key_scale;
  const float recalled = (decay * row_sum(by_query) + change * row_sum(overlap)) * query_scale;
  if (first_col == 0) args.recalled[i64(token) * kValueWidth + head * kValueDim + value] = recalled;
  const bool last = arrives_last(args.counters + block_z() * kValueHeads + head, grid_x());

  AW_UNROLL
  for (int run = 0; run < kRuns; ++run) {
    AW_UNROLL
    for (int i = 0; i < 4; ++i) memory[run][i] = decay * memory[run][i] + change * keys[run][i];
    store_run(memory_of(args, state.to, head, value) + first_col + run * 4 * kRowLanes, memory[run]);
  }
  if (last) finish_head<Out>(args, token, head, warp_index() == 0);
}

}  // namespace anywarp
