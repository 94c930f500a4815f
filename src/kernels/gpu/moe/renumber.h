// Numbers a layer's experts from a rank's first, so that those of other ranks come after its own.
#include "kernels/shared/ranks.h"

namespace anywarp {

AW_KERNEL renumber(const RenumberArguments args) {
  begin_kernel();
  const int index = block_x() * kThreads + thread_index();
  if (index < args.count) args.ids[index] = (args.ids[index] + args.modulus - args.first) % args.modulus;
}

}  // namespace anywarp
