#pragma once

#include <vector>

// Each op has a reference in this namespace: the plainest loop, on the host, summing in double. Every fast path on
// every device is tested against it.
namespace anywarp::reference {

using Floats = std::vector<float>;  // row-major

}  // namespace anywarp::reference
