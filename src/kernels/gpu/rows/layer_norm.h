// LayerNorm, with one block per row, which stays in registers. With kResidual it is of residual + x + x_bias, and the
// residual becomes that sum or, with kKeepNormalized, the result.
// Constants: Out, In, kCols, kRun, kBias, kResidual, kInputBias, kKeepNormalized.
#include "kernels/shared/encoder.h"

namespace anywarp {

constexpr int kTurns = (kCols + kThreads * kRun - 1) / (kThreads * kRun);

AW_DEVICE int col_of(int turn) { return (turn * kThreads + thread_index()) * kRun; }

AW_DEVICE void add_run(float (&values)[kRun], const float* row, int col) {
  float terms[kRun];
  load_clipped<kCols>(terms, row, col);
  AW_UNROLL
  for (int i = 0; i < kRun; ++i) values[i] += terms[i];
}

AW_KERNEL layer_norm(const LayerNormArguments args) {
  begin_kernel();
  const i64 row = i64(block_x()) * kCols;
  float values[kTurns][kRun];
  float sum = 0;
  AW_UNROLL
  for (int turn = 0; turn < kTurns; ++turn) {
    load_clipped<kCols>(values[turn], static_cast<const In*>(args.x) + row, col_of(turn));
    if (kInputBias) add_run(values[turn], args.x_bias, col_of(turn));
    if (kResidual) add_run(values[turn], args.residual + row, col_of(turn));
    AW_UNROLL
    for (float value : values[turn]) sum += value;
  }
  const float mean = block_reduce<kThreads>(sum, Sum{}) / kCols;

  float squares = 0;
  AW_UNROLL
  for (int turn = 0; turn < kTurns; ++turn) {
    if (col_of(turn) >= kCols) break;
    if (kResidual && !kKeepNormalized) store_run(args.residual + row + col_of(turn), values[turn]);
    AW_UNROLL
    for (float& value : values[turn]) {
      value -= mean;
      squares += value * value;
    }
  }
  const float factor = rsqrtf(block_reduce<kThreads>(squares, Sum{}) / kCols + args.eps);

  AW_UNROLL
  for (int turn = 0; turn < kTurns; ++turn) {
    const int col = col_of(turn);
    if (col >= kCols) break;
    float gain[kRun];
    load_run(gain, args.gain + col);
    AW_UNROLL
    for (int i = 0; i < kRun; ++i) values[turn][i] *= factor * gain[i];
    if (kBias) add_run(values[turn], args.bias, col);
    if (kKeepNormalized) store_run(args.residual + row + col, values[turn]);
    store_run(static_cast<Out*>(args.out) + row + col, values[turn]);
  }
}

}  // namespace anywarp
