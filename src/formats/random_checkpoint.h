#pragma once

#include "formats/checkpoint.h"
#include "formats/packed/recipe.h"

namespace anywarp {

// Random weights as random_checkpoint() gives, but quantised as `recipe` says, if there is one.
std::unique_ptr<Checkpoint> random_checkpoint(const fs::path& folder, DType dtype, packed::Recipe recipe);

}  // namespace anywarp
