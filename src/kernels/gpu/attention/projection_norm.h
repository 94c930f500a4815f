// RMS norms over all of a token's queries, and over all of its keys, in place. The grid is tokens x those two.
// With one rank a launch has both kSums and kScales. Several ranks add up their `squares` between two launches.
// Constants: kQueryWidth, kKeyWidth, kStride, kSums, kScales.
#include "kernels/shared/arguments.h"

namespace anywarp {

AW_KERNEL projection_norm(const ProjectionNormArguments args) {
  begin_kernel();
  const bool keys = block_y() == 1;
  const int width = keys ? kKeyWidth : kQueryWidth;
  float* x = args.qkv + i64(block_x()) * kStride + (keys ? kQueryWidth : 0);
  float* squares = args.squares + 2 * block_x() + block_y();
  float mean = kSums ? 0.0f : *squares;
  if constexpr (kSums) {
    for (int i = thread_index(); i < width; i += kThreads) mean += x[i] * x[i];
    mean = block_reduce<kThreads>(mean, Sum{}) * (keys ? args.shares[1] : args.shares[0]);
  }
  if constexpr (kScales) {
    const float* gain = keys ? args.gains[1] : args.gains[0];
    const float factor = rsqrtf(mean + args.eps);
    for (int i = thread_index(); i < width; i += kThreads) x[i] *= factor * gain[i];
  } else if (thread_index() == 0) {
    *squares = mean;
  }
}

}  // namespace anywarp
