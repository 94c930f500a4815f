// W8A8 and W4A8 on int8 matrix units. Constants: those of int8_chunk.h and unit_loop.h.
#include "kernels/gpu/quant/int8_chunk.h"
// After it, since it names the Element.
#include "kernels/gpu/gemm/unit_loop.h"

namespace anywarp {

AW_KERNEL int8_matmul(LinearArguments args) { UnitLoop<Int8Chunk>::run(args); }

}  // namespace anywarp
