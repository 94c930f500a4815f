// Makes the input of encoder_attention where it cannot be read in place: adds the bias, rotates queries and keys,
// converts, and pads each head with zeros to kHeadStride. One block per token.
// Constants: Element, In, kHeads, kHeadDim, kHeadStride, kRun, kBias, kRotate.
#include "kernels/shared/encoder.h"

namespace anywarp {

constexpr int kHalf = kHeadDim / 2;
constexpr int kHeadRuns = kHalf / kRun;  // a thread takes a run from each half of a head

AW_KERNEL encoder_prepare(const EncoderAttentionArguments args) {
  begin_kernel();
  const In* qkv = static_cast<const In*>(args.qkv) + i64(block_x()) * (3 * kHeads * kHeadDim);
  for (int index = thread_index(); index < 3 * kHeads * kHeadRuns; index += kThreads) {
    const int head = index / kHeadRuns, col = index % kHeadRuns * kRun;
    float halves[2][kRun];
    AW_UNROLL
    for (int half = 0; half < 2; ++half) {
      const int at = head * kHeadDim + half * kHalf + col;
      float bias[kRun] = {};
      load_run(halves[half], qkv + at);
      if (kBias) load_run(bias, args.bias + at);
      AW_UNROLL
      for (int i = 0; i < kRun; ++i) halves[half][i] += bias[i];
    }
    if (kRotate && head < 2 * kHeads) {
      float cosines[kRun], sines[kRun];
      load_run(cosines, args.angles + i64(block_x()) * kHeadDim + col);
      load_run(sines, args.angles + i64(block_x()) * kHeadDim + kHalf + col);
      AW_UNROLL
      for (int i = 0; i < kRun; ++i) {
        const float first = halves[0][i], second = halves[1][i];
        halves[0][i] = first * cosines[i] - second * sines[i];
        halves[1][i] = second * cosines[i] + first * sines[i];
      }
    }
    Element* out = static_cast<Element*>(args.out) + (i64(block_x()) * (3 * kHeads) + head) * kHeadStride;
    store_run(out + col, halves[0]);
    store_run(out + kHalf + col, halves[1]);
    if (col > 0) continue;
    for (int i = kHeadDim; i < kHeadStride; ++i) out[i] = from_float<Element>(0.0f);
  }
}

}  // namespace anywarp
