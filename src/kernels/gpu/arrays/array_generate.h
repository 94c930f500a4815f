// Fills an array with a range or with random numbers. Constants: Work.
#include "kernels/gpu/arrays/array_elements.h"
#include "kernels/shared/array_generators.h"

namespace anywarp {

AW_KERNEL array_generate(const arrays::GenerateArguments args) {
  for (i64 index = arrays::global_thread(); index < args.count; index += i64(grid_x()) * kThreads)
    arrays::store_any(args.out, index, arrays::generate<Work>(args, index));
}

}  // namespace anywarp
