// A 16-bit weight times many tokens, by groups of warps. Constants: those of group_loop.h.
#include "kernels/gpu/gemm/group_loop.h"

namespace anywarp {

AW_KERNEL dense_groups(const AW_IN_PLACE GroupArguments args) { GroupLoop<PlainReader>::run(args); }

}  // namespace anywarp
