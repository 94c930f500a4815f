// Runs after delta_scan: normalises and gates the outputs of a prefill, and saves its last inputs for the next step's
// convolution. The grid is tokens x 1 x sequences. Constants: those of delta_heads.h, and Out.
#include "kernels/gpu/attention/delta_heads.h"

namespace anywarp {

AW_DEVICE void copy_inputs(float* to, const float* from) {
  for (int channel = thread_index(); channel < kChannels; channel += kThreads) to[channel] = from[channel];
}

AW_KERNEL delta_finish(const DeltaArguments args) {
  constexpr int kWarps = kThreads / kWarpSize;
  begin_kernel();
  const SequenceSpan sequence = args.sequences[args.first_sequence + block_z()];
  const StateRows state = args.state_rows[args.first_sequence + block_z()];
  if (block_x() >= sequence.token_count) return;
  const int token = sequence.first_token + block_x();
  for (int first = 0; first < kValueHeads; first += kWarps) {
    const int head = first + warp_index();
    finish_head<Out>(args, token, smaller(head, kValueHeads - 1), head < kValueHeads);
  }

  const int first_kept = sequence.cached + sequence.token_count - (kTaps - 1);
  const int position = sequence.cached + block_x();
  if (position >= first_kept) copy_inputs(past_input(args, state.to, position), row_of(args, token));
  if (block_x() > 0 || state.from == state.to) return;
  for (int past = first_kept > 0 ? first_kept : 0; past < sequence.cached; ++past)
    copy_inputs(past_input(args, state.to, past), past_input(args, state.from, past));
}

}  // namespace anywarp
