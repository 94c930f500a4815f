#pragma once

#include "runtime/load_options.h"

namespace anywarp {

// For a model that is too large for its one card: sentences with the flags that would use the machine's others, each
// after a space. Empty if there are none.
std::string advice_on_other_cards(const Device& device, const LoadOptions& options);

}  // namespace anywarp
