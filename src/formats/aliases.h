#pragma once

#include "formats/checkpoint.h"

namespace anywarp {

// `source`, answering to the names that layers use. Without layout.alias that is `source` itself.
std::unique_ptr<Checkpoint> with_aliases(std::unique_ptr<Checkpoint> source, const TensorLayout& layout);

}  // namespace anywarp
