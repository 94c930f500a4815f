// A block for each kind of spec. Each has a file of its own here.
#pragma once

#include "models/layers/basic.h"

namespace anywarp {

// `layer` is the site of the whole layer, such as "model.layers.3". Each block knows its own name within it.
std::unique_ptr<Block> make_block(const BlockSite& layer, const AttentionSpec& spec);
std::unique_ptr<Block> make_block(const BlockSite& layer, const LatentAttentionSpec& spec);
std::unique_ptr<Block> make_block(const BlockSite& layer, const GatedDeltaSpec& spec);
std::unique_ptr<Block> make_block(const BlockSite& layer, const SpanAttentionSpec& spec);
std::unique_ptr<Block> make_block(const BlockSite& layer, const CompressedAttentionSpec& spec);
std::unique_ptr<Block> make_block(const BlockSite& layer, const MlpSpec& spec);
std::unique_ptr<Block> make_block(const BlockSite& layer, const MoeSpec& spec);

}  // namespace anywarp
