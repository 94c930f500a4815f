// The matrix products that layers declare, on one rank or split among several.
#pragma once

#include "runtime/parallel/sharding.h"
#include "runtime/weights.h"

namespace anywarp {

// As Builder::linear().
std::unique_ptr<Operation> make_product(Weights& weights, const Sharding& sharding, const std::vector<Part>& modules,
                                        const Extent& cols, const LinearSpec& spec);

// With a matrix that has been declared already.
std::unique_ptr<Operation> make_product(ops::Stack weight);

}  // namespace anywarp
