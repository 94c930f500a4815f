// Prepares rows for a matmul: RMS-normalised (kNorm) or scaled into float16's range (kScale), converted, and
// padded with zeros to kStride. One block per row. Constants: Out, In, kCols, kStride, kRun, kNorm, kScale,
// kAccumulate (to add them to `out`), kSumFactor (to multiply that sum).
#include "kernels/shared/arguments.h"

namespace anywarp {

AW_KERNEL normalize(const NormalizeArguments args) {
  begin_kernel();
  const In* x = static_cast<const In*>(args.x) + i64(block_x()) * kCols;
  // A short row stays in registers, and its gains are loaded with it, so that the kernel waits for memory once.
  constexpr int kTurns = (kStride + kThreads * kRun - 1) / (kThreads * kRun);
  constexpr bool kHolds = kNorm && kStride == kCols && kTurns * kRun <= 32;
  float held[kHolds ? kTurns : 1][kRun], gains[kHolds ? kTurns : 1][kRun];
  float factor = 1;
  if (kNorm || kScale) {
    float size = 0;
    AW_UNROLL
    for (int first = 0; first < kCols; first += kThreads * kRun) {
      const int turn = kHolds ? first / (kThreads * kRun) : 0;
      load_clipped<kCols>(held[turn], x, first + thread_index() * kRun);
      if (kHolds) load_clipped<kCols>(gains[turn], args.gain, first + thread_index() * kRun);
      AW_UNROLL
      for (float value : held[turn]) size = kNorm ? size + value * value : fmaxf(size, fabsf(value));
    }
    if (kNorm) {
      factor = rsqrtf(block_reduce<kThreads>(size, Sum{}) / kCols + args.eps);
    } else {
      // A power of two that brings the row below 2^15, so that scaling rounds nothing.
      const float scale =
          __uint_as_float(__float_as_uint(block_reduce<kThreads>(size, Max{})) & 0x7f800000u) * 0x1p-14f;
      factor = 1 / fmaxf(scale, 1.0f);
      if (thread_index() == 0) args.scales[block_x()] = fmaxf(scale, 1.0f);
    }
  }
  AW_UNROLL
  for (int first = 0; first < kStride; first += kThreads * kRun) {
    const int col = first + thread_index() * kRun;
    if (col >= kStride) break;
    float(&values)[kRun] = held[kHolds ? first / (kThreads * kRun) : 0],
    (&gain)[kRun] = gains[kHolds ? first / (kThreads * kRun) : 0];
    if (!kHolds) load_clipped<kCols>(values, x, col);
    if (!kHolds && kNorm) load_clipped<kCols>(gain, args.gain, col);
    AW_UNROLL
    for (int i = 0; i < kRun; ++i) values[i] *= kNorm ? factor * gain[i] : factor;
    Out* out = static_cast<Out*>(args.out) + i64(block_x()) * kStride + col;
    if constexpr (kAccumulate) {
      float before[kRun];
      load_run(before, out);
      AW_UNROLL
      for (int i = 0; i < kRun; ++i)
        values[i] = kSumFactor ? (values[i] + before[i]) * *args.sum_factor : values[i] + before[i];
    }
    store_run(out, values);
  }
}

}  // namespace anywarp
