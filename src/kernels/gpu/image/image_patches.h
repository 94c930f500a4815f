// Pixels become normalised patches. One block per patch. Constants: kSide (of a patch).
#include "kernels/shared/image.h"

namespace anywarp {

constexpr int kElements = 3 * kSide * kSide;

AW_KERNEL image_patches(const PatchesArguments args) {
  begin_kernel();
  for (int index = thread_index(); index < kElements; index += kThreads)
    args.out[i64(block_x()) * kElements + index] = args.element(block_x(), index, kSide);
}

}  // namespace anywarp
