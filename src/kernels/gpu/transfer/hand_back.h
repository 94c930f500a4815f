// Adds the host's result from mapped memory. The loads are volatile, so that no cache gives stale values.
#include "kernels/shared/arguments.h"

namespace anywarp {

AW_KERNEL hand_back(const HandBackArguments args) {
  begin_kernel();
  const int index = block_x() * kThreads + thread_index();
  if (index < args.count) args.sums[index] += *static_cast<const volatile float*>(args.from + index);
}

}  // namespace anywarp
