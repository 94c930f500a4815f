#pragma once

#include "models/layers/basic.h"

namespace anywarp {

// project(gelu(gate(x)) * the layer's own embedding of the token). It is small, so every rank has all of it.
std::unique_ptr<Block> make_block(const BlockSite& layer, const LayerInputSpec& spec);

}  // namespace anywarp
