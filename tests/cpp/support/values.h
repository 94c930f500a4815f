#pragma once

#include <gtest/gtest.h>

#include <functional>

#include "core/error.h"
#include "ops/gemm/matrix.h"
#include "ops/reference.h"

namespace anywarp::test {

using reference::Floats;

constexpr DType kFloatTypes[] = {DType::kFloat32, DType::kFloat16, DType::kBFloat16};

Floats rounded(Floats values, DType dtype);

// Normal values that `dtype` holds exactly. Seeded by the test's name, and different at each call.
Floats random_floats(int64_t count, DType dtype = DType::kFloat32, float deviation = 1, float mean = 0);
int random_int(int least, int most);

Tensor to_device(Device& device, DType dtype, const Shape& shape, const Floats& values);
Tensor to_device(Device& device, const std::vector<int32_t>& values);
ops::Matrix matrix_on(Device& device, DType dtype, int64_t cols, const Floats& values, bool gated = false,
                      int64_t members = 1);
Tensor poisoned(Device& device, DType dtype, const Shape& shape);
Floats floats_of(const Tensor& tensor);
std::vector<int32_t> ints_of(const Tensor& tensor);

// Passes if every row of `cols` is within a few roundings to `dtype` of the expected one, by relative L2 distance.
testing::AssertionResult agrees(const Floats& actual, const Floats& expected, int64_t cols, DType dtype);

// Passes if `call` throws an Error of that status whose message holds `words`.
testing::AssertionResult refuses(Status status, std::string_view words, const std::function<void()>& call);

// Sets a variable for a scope.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::string& value);
  ~ScopedVariable();

 private:
  const char* name_;
  std::optional<std::string> before_;
};

}  // namespace anywarp::test
