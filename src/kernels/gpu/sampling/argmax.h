// One block per row. Constants: Element.
#include "kernels/shared/arguments.h"

namespace anywarp {

AW_KERNEL argmax(const ArgmaxArguments args) {
  begin_kernel();
  const Element* row = static_cast<const Element*>(args.x) + i64(block_x()) * args.cols;
  Candidate best = no_candidate();
  for (int col = thread_index(); col < args.cols; col += kThreads) best = Best{}(best, {to_float(row[col]), col});
  best = block_reduce<kThreads>(best, Best{});
  if (thread_index() == 0) args.out[block_x()] = best.index == kNoIndex ? 0 : best.index;
}

}  // namespace anywarp
