// A quantised weight times many tokens, on matrix units. Constants: those of packed.h and unit_loop.h, and
// kQuickDecoding.
#include "kernels/gpu/gemm/unit_loop.h"
#include "kernels/gpu/quant/packed.h"

namespace anywarp {

AW_KERNEL packed_matmul(LinearArguments args) { UnitLoop<OperandChunk<kQuickDecoding>>::run(args); }

}  // namespace anywarp
