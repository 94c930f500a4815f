// Copies each token's rows to mapped host memory, and then sets a flag that the host polls.
#include "kernels/shared/arguments.h"

namespace anywarp {

AW_KERNEL hand_over(const HandOverArguments args) {
  constexpr int kBatch = 8;  // loads in flight at once
  begin_kernel();
  AW_UNROLL
  for (int part = 0; part < kMaxHandedParts; ++part) {
    const int words = args.words[part];
    for (int first = thread_index(); first < words; first += kBatch * kThreads) {
      u32 values[kBatch];
      AW_UNROLL
      for (int i = 0; i < kBatch; ++i)
        values[i] = args.from[part][block_x() * words + smaller(first + i * kThreads, words - 1)];
      AW_UNROLL
      for (int i = 0; i < kBatch; ++i) {
        if (first + i * kThreads < words) args.to[part][block_x() * words + first + i * kThreads] = values[i];
      }
    }
  }
  __threadfence_system();
  barrier();
  if (thread_index() == 0) *static_cast<volatile u32*>(args.arrived + block_x()) = 1;
}

}  // namespace anywarp
