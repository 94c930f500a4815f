// out = GELU(x + bias). Constants: Out, In, kCols, kRun, kBias, kTanhForm.
#include "kernels/shared/encoder.h"

namespace anywarp {

AW_DEVICE float exact_gelu(float x) {
  const float a = fminf(fabsf(x), kGeluReach);
  const float high = kGeluTail3 + a * (kGeluTail4 + a * (kGeluTail5 + a * kGeluTail6));
  return (x < 0 ? 0.0f : x) - a * exp2_fast(kGeluTail0 + a * (kGeluTail1 + a * (kGeluTail2 + a * high)));
}

AW_KERNEL gelu(const GeluArguments args) {
  begin_kernel();
  const i64 index = (i64(block_x()) * kThreads + thread_index()) * kRun;
  if (index >= args.count) return;
  float values[kRun], bias[kRun] = {};
  load_run(values, static_cast<const In*>(args.x) + index);
  if (kBias) load_run(bias, args.bias + index % kCols);
  AW_UNROLL
  for (int i = 0; i < kRun; ++i) {
    const float x = values[i] + bias[i];
    values[i] = kTanhForm ? x * sigmoid(x * (kGeluLinear + kGeluCubic * x * x)) : exact_gelu(x);
  }
  store_run(static_cast<Out*>(args.out) + index, values);
}

}  // namespace anywarp
