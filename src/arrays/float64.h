// float64 on cards that lack it. These are called in the device's turn.
#pragma once

#include <functional>
#include <vector>

#include "arrays/types.h"

namespace anywarp::arrays {

// Whether the card compiles float64 and gets all its digits right. Some give zeros, or float32's digits, with no error.
bool proves_float64();

// Whether work on values of `dtype` must go to the host.
bool needs_host(DType dtype);

// Copies the arrays among `inputs` to the host, calls compute(result, inputs) there, and copies the result to `out`.
void compute_on_host(const Tensor& out, std::vector<Operand> inputs,
                     const std::function<void(const Tensor&, const std::vector<Operand>&)>& compute);

}  // namespace anywarp::arrays
