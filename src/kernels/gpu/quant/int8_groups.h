// W8A8 and W4A8 by groups of warps. Constants: those of int8_chunk.h and group_loop.h.
#include "kernels/gpu/quant/int8_chunk.h"
// After it, since it names the Element.
#include "kernels/gpu/gemm/group_loop.h"

namespace anywarp {

AW_KERNEL int8_groups(const AW_IN_PLACE GroupArguments args) { GroupLoop<ChunkReader<Int8Chunk>>::run(args); }

}  // namespace anywarp
