#pragma once

#include "runtime/weights.h"

namespace anywarp {

// Builder::file_table(). The rows are read as they are needed, so only the system's file cache holds any. They
// come multiplied by `scale`.
std::unique_ptr<Operation> make_file_table(Weights& weights, FileTableSpec spec, float scale = 1);

}  // namespace anywarp
