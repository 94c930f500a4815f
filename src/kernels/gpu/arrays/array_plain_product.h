// Matrix products of any type and strides, a thread to each result. Constants: Work.
#include "kernels/gpu/arrays/array_elements.h"
#include "kernels/shared/array_functions.h"

namespace anywarp {

AW_KERNEL array_plain_product(const arrays::ProductArguments args) {
  using namespace arrays;
  const i64 count = args.batch.count * args.rows * args.cols;
  for (i64 index = global_thread(); index < count; index += i64(grid_x()) * kThreads) {
    i64 at[2];
    locate<kAsGiven>(at, args.batch, args.strides, index / args.cols / args.rows);
    const Work* a = static_cast<const Work*>(args.a.data) + at[0] + index / args.cols % args.rows * args.pitches[0];
    const Work* b = static_cast<const Work*>(args.b.data) + at[1] + index % args.cols * args.pitches[1];
    Work sum = 0;
    for (i64 k = 0; k < args.depth; ++k)
      sum = evaluate(kAdd, sum, evaluate(kMultiply, a[k * args.steps[0]], b[k * args.steps[1]]));
    store_any(args.out, index, sum);
  }
}

}  // namespace anywarp
