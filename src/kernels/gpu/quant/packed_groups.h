// A quantised weight times many tokens, by groups of warps. Constants: those of packed.h and group_loop.h, and
// kQuickDecoding.
#include "kernels/gpu/gemm/group_loop.h"
#include "kernels/gpu/quant/packed.h"

namespace anywarp {

AW_KERNEL packed_groups(const AW_IN_PLACE GroupArguments args) {
  GroupLoop<ChunkReader<OperandChunk<kQuickDecoding>>>::run(args);
}

}  // namespace anywarp
