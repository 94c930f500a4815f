#pragma once

#include "models/layers/basic.h"

namespace anywarp {

// The block of a MoeSpec that has a dense_width.
std::unique_ptr<Block> make_parallel_moe(const BlockSite& site, const MoeSpec& spec);

}  // namespace anywarp
