// out = a + b, or activation(a) * b. Constants: Element, kRun, kGated, and those of activation.h.
#include "kernels/gpu/rows/activation.h"
#include "kernels/shared/arguments.h"

namespace anywarp {

AW_KERNEL binary(const BinaryArguments args) {
  begin_kernel();
  const i64 index = (i64(block_x()) * kThreads + thread_index()) * kRun;
  if (index >= args.count) return;
  float a[kRun], b[kRun];
  load_run(a, static_cast<const Element*>(args.a) + index);
  load_run(b, static_cast<const Element*>(args.b) + index);
  AW_UNROLL
  for (int i = 0; i < kRun; ++i) a[i] = kGated ? activate(a[i]) * up_factor(b[i]) : a[i] + b[i];
  store_run(static_cast<Element*>(args.out) + index, a);
}

}  // namespace anywarp
