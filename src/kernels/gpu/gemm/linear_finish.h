// The epilogue as a kernel of its own, after a GEMM by the vendor's BLAS. Constants: Product, kRun, kScale.
#include "kernels/gpu/gemm/epilogue.h"

namespace anywarp {

AW_KERNEL linear_finish(const LinearArguments args) {
  begin_kernel();
  constexpr int kRunsPerToken = kOutputs / kRun;
  const i64 index = i64(block_x()) * kThreads + thread_index();
  const int token = int(index / kRunsPerToken), col = int(index % kRunsPerToken) * kRun;
  if (token >= args.tokens) return;
  float sums[kParts][kRun];
  AW_UNROLL
  for (int part = 0; part < kParts; ++part) {
    load_run(sums[part], static_cast<const Product*>(args.x) + (i64(token) * kParts + part) * kOutputs + col);
  }
  Epilogue<kRun> epilogue;
  epilogue.start(args, token, col);
  epilogue.finish(sums, kScale ? args.scales[token] : 1.0f);
}

}  // namespace anywarp
