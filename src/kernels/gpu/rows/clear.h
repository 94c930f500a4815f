// values = 0, with a thread for each.
#include "kernels/shared/ranks.h"

namespace anywarp {

AW_KERNEL clear(const ClearArguments args) {
  begin_kernel();
  const i64 index = i64(block_x()) * kThreads + thread_index();
  if (index < args.count) args.values[index] = 0;
}

}  // namespace anywarp
