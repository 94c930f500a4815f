// x = cap * tanh(x / cap)
#include "kernels/shared/arguments.h"

namespace anywarp {

AW_KERNEL soft_cap(const SoftCapArguments args) {
  begin_kernel();
  const i64 index = i64(block_x()) * kThreads + thread_index();
  if (index < args.count) args.x[index] = args.cap * tanhf(args.x[index] / args.cap);
}

}  // namespace anywarp
