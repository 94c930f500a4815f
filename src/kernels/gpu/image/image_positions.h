// A square table of embeddings, stretched over an image's patches. One block per patch. Constants: kWidth.
#include "kernels/shared/image.h"

namespace anywarp {

AW_KERNEL image_positions(const InterpolateArguments args) {
  begin_kernel();
  args.fill(block_x(), kWidth, thread_index(), kThreads);
}

}  // namespace anywarp
