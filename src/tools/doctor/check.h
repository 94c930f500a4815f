#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "core/dtype.h"

namespace anywarp::doctor {

using Floats = std::vector<float>;

// One comparison with the CPU.
struct Check {
  std::string name;
  DType dtype = DType::kFloat32;
  double error = 0;  // a relative L2 distance
  double bound = 0;
  std::string failure;  // if it could not run at all

  bool passed() const { return failure.empty() && error <= bound; }
};

// `measure` gives the error. What it throws, other than a cancellation, is the check's failure.
Check run_check(const std::string& name, DType dtype, double bound, const std::function<double()>& measure);

// The largest distance of a row of `cols` from the expected one, relative to that. Infinite if either is not finite.
double worst_row_error(std::span<const float> got, std::span<const float> expected, int64_t cols);

// Tokens that look like no pattern, and that any vocabulary has.
std::vector<int32_t> some_tokens(int count, int vocab_size);

}  // namespace anywarp::doctor
