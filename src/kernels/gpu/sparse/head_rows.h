// The kernels of kernels/shared/head_rows.h. Constants: Element.
#include "kernels/gpu/team.h"
#include "kernels/shared/head_rows.h"

namespace anywarp {

AW_KERNEL sparse_prepare(const sparse::HeadsArguments args) { sparse::prepare_heads(args, begin_team()); }
AW_KERNEL sparse_pool(const sparse::PoolArguments args) { sparse::pool_rows(args, begin_team()); }

}  // namespace anywarp
