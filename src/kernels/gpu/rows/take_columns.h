// out[row][i] = x[row][order[i]]. Constants: Element, kCols.
#include "kernels/shared/arguments.h"

namespace anywarp {

AW_KERNEL take_columns(const BinaryArguments args) {
  begin_kernel();
  const i64 index = i64(block_x()) * kThreads + thread_index();
  if (index >= args.count) return;
  const int col = int(index % kCols);
  static_cast<Element*>(args.out)[index] =
      static_cast<const Element*>(args.a)[index - col + static_cast<const int*>(args.b)[col]];
}

}  // namespace anywarp
