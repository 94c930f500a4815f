// The questions of a card's proof, and their right answers. Each check throws an Error that names what differed.
#pragma once

#include <vector>

#include "device/gpu/driver.h"

namespace anywarp::probe {

Kernel kernel(const Features& features);

// `launch` runs that kernel; if `replayed`, out of a graph.
void check_primitives(Driver& driver, const Driver::Launcher& launch, int warp_size, bool replayed);

// Every form of product that we ask of BLAS with operands of those types.
void check_blas(Driver& driver, const std::vector<DType>& dtypes);

}  // namespace anywarp::probe
