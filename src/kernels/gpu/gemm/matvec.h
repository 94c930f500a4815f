// Matrix times vector, with the RMS norm before it and the epilogue after it fused.
//
// A block makes kBlockOutputs outputs. Its threads split the columns, so each reads its share of x straight into
// registers. The first kAhead steps of weights are fetched while the previous kernel still runs.
// With kManyTokens it then takes the tokens from block_y() on, grid_y() apart. It holds all its weights.
// Constants: Weight, In, kCols, kStride (of the weight), kNorm, kBlockOutputs, kAhead, kManyTokens, kFreshWeight
// (written by an earlier kernel of this step, so not to be fetched early).
#include "kernels/gpu/gemm/epilogue.h"

namespace anywarp {

constexpr int kRun = sizeof(Vector) / sizeof(Weight);
constexpr int kSteps = (kStride / kRun + kThreads - 1) / kThreads;
constexpr int kRows = kBlockOutputs * kParts;
constexpr int kWarps = kThreads / kWarpSize;
constexpr bool kLate = kLoadsInOrder && kSteps > kAhead;  // whether a slot is refilled only after the next x is loaded
static_assert(!kManyTokens || kAhead == kSteps, "a refill would replace weights that the next token needs");
static_assert(kAhead > 1 || !kLate, "a late refill needs a second slot");

AW_DEVICE int column_of(int step) { return (step * kThreads + thread_index()) * kRun; }

// Rows and columns past the end repeat the last ones. Such rows are never stored, and such columns are multiplied by
// zeros in x.
AW_DEVICE const Weight* row_of(const Weight* weight, int row) {
  int output = block_x() * kBlockOutputs + row % kBlockOutputs;
  if (kOutputs % kBlockOutputs != 0) output = smaller(output, kOutputs - 1);
  return weight + i64(row / kBlockOutputs * kOutputs + output) * kStride;
}

AW_DEVICE void fetch_weights(Vector (&to)[kRows], const Weight* weight, int step) {
  const int col = (step + 1) * kThreads * kRun <= kStride ? column_of(step) : smaller(column_of(step), kStride - kRun);
  AW_UNROLL
  for (int row = 0; row < kRows; ++row) to[row] = load_streaming(row_of(weight, row) + col);
}

AW_DEVICE void multiply_token(const LinearArguments& args, Vector (&weights)[kAhead][kRows],
                              float (&gains)[kAhead][kRun], int token) {
  const Weight* weight = static_cast<const Weight*>(args.weight);
  const int output = block_x() * kBlockOutputs + thread_index();
  const bool stores = thread_index() < kBlockOutputs && output < kOutputs;
  Epilogue<1> epilogue;
  if (stores) epilogue.start(args, token, output);

  const auto refill = [&](int used_step) {
    if (used_step + kAhead >= kSteps) return;
    fetch_weights(weights[used_step % kAhead], weight, used_step + kAhead);
    if (kNorm) load_clipped<kCols>(gains[used_step % kAhead], args.gain, column_of(used_step + kAhead));
  };
  float sums[kRows + 1] = {};  // the last is the sum of x's squares
  AW_UNROLL
  for (int step = 0; step < kSteps; ++step) {
    const int slot = step % kAhead;
    float x[kRun];
    const In* const from = static_cast<const In*>(args.x) + i64(token) * kCols;
    if (kLate && kCols % kRun == 0 &&
        (step + 1) * kThreads * kRun <= kCols) {  // waiting for x must not drain the next weights
      const auto run = *reinterpret_cast<const Words<kRun * sizeof(In) / 4>*>(from + column_of(step));
      keep_order();
      if (step > 0) refill(step - 1);
      keep_order();
      AW_UNROLL
      for (int i = 0; i < kRun; ++i) x[i] = element<In>(run, i);
    } else {
      load_clipped<kCols>(x, from, column_of(step));
      if (kLate && step > 0) refill(step - 1);
    }
    AW_UNROLL
    for (int i = 0; i < kRun; ++i) {
      if (kNorm) {
        sums[kRows] += x[i] * x[i];
        x[i] *= gains[slot][i];
      }
      AW_UNROLL
      for (int row = 0; row < kRows; ++row) sums[row] += element<Weight>(weights[slot][row], i) * x[i];
    }
    if (kLate) compute_here(sums);
    if (!kLate) refill(step);
  }

  AW_SHARED float of_warp[kWarps][kRows + 1];
  AW_UNROLL
  for (int row = 0; row < kRows + kNorm; ++row) {
    const float sum = warp_reduce(sums[row], Sum{});
    if (lane() == 0) of_warp[warp_index()][row] = sum;
  }
  barrier();
  if (!stores) return;
  float totals[kParts][1] = {};
  float squares = 0;
  AW_UNROLL
  for (int warp = 0; warp < kWarps; ++warp) {
    AW_UNROLL
    for (int part = 0; part < kParts; ++part) {
      totals[part][0] += of_warp[warp][part * kBlockOutputs + thread_index()];
    }
    if (kNorm) squares += of_warp[warp][kRows];
  }
  epilogue.finish(totals, kNorm ? rsqrtf(squares / kCols + args.eps) : 1.0f);
}

AW_KERNEL matvec(LinearArguments args) {
  release_next_kernel();
  if (!enter_group<In, kCols>(args)) return;
  if (kFreshWeight) await_previous_kernel();
  const Weight* weight = static_cast<const Weight*>(args.weight);
  Vector weights[kAhead][kRows];
  float gains[kAhead][kRun];
  AW_UNROLL
  for (int step = 0; step < kAhead; ++step) {
    fetch_weights(weights[step], weight, step);
    if (kNorm) load_clipped<kCols>(gains[step], args.gain, column_of(step));
  }
  await_previous_kernel();
  if (!kManyTokens) return multiply_token(args, weights, gains, 0);
  AW_NO_UNROLL
  for (int token = block_y(); token < args.tokens; token += grid_y()) {
    multiply_token(args, weights, gains, token);
    barrier();
  }
}

}  // namespace anywarp
