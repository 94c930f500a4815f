// Divides a machine among the replicas of a model.
#pragma once

#include "runtime/load_options.h"

namespace anywarp {

// The options of each of the data_parallel_size replicas: its own cards, and its share of the threads and of the host's
// memory. With one replica they are `options`.
std::vector<LoadOptions> replica_options(const LoadOptions& options);

}  // namespace anywarp
