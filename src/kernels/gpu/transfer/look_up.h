// Replaces each id by its entry in a table.
#include "kernels/shared/exchange.h"

namespace anywarp {

AW_KERNEL look_up(const LookUpArguments args) {
  begin_kernel();
  const int index = block_x() * kThreads + thread_index();
  if (index < args.count) args.ids[index] = args.table[args.ids[index]];
}

}  // namespace anywarp
