// Adds what the host has left in mapped memory. Those loads are volatile, so that no cache answers them.
#include "kernels/shared/arguments.h"

namespace anywarp {

AW_KERNEL hand_back(const HandBackArguments args) {
  begin_kernel();
  const int index = block_x() * kThreads + thread_index();
  if (index < args.count) args.sums[index] += *static_cast<const volatile float*>(args.from + index);
}

}  // namespace anywarp
