// Strided copy with a change of type. Constants: Out, In, kRank, kRun (elements that lie together in both).
#include "kernels/shared/arguments.h"

namespace anywarp {

template <class To, class From>
AW_DEVICE void copy_run(To* to, const From* from) {
  if constexpr (kRun == 1 && kSame<To, From>) {
    *to = *from;
  } else if constexpr (kSame<To, From>) {
    using Run = Words<kRun * sizeof(To) / 4>;
    *reinterpret_cast<Run*>(to) = *reinterpret_cast<const Run*>(from);
  } else {
    float values[kRun];
    load_run(values, from);
    store_run(to, values);
  }
}

AW_KERNEL copy(const CopyArguments args) {
  begin_kernel();
  i64 index = (i64(block_x()) * kThreads + thread_index()) * kRun;
  if (index >= args.count) return;
  i64 to = 0, from = 0;
  AW_UNROLL
  for (int axis = kRank - 1; axis >= 0; --axis) {
    const i64 at = axis == 0 ? index : index % args.shape[axis];
    index /= args.shape[axis];
    to += at * args.out_strides[axis];
    from += at * args.in_strides[axis];
  }
  copy_run(static_cast<Out*>(args.out) + to, static_cast<const In*>(args.in) + from);
}

}  // namespace anywarp
