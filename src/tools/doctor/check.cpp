#include "tools/doctor/check.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "core/error.h"

namespace anywarp::doctor {

Check run_check(const std::string& name, DType dtype, double bound, const std::function<double()>& measure) {
  Check check{.name = name, .dtype = dtype, .bound = bound};
  try {
    check.error = measure();
  } catch (const Error& error) {
    if (error.status() == Status::kCancelled) throw;
    check.failure = error.what();
  }
  return check;
}

double worst_row_error(std::span<const float> got, std::span<const float> expected, int64_t cols) {
  double worst = 0;
  for (int64_t first = 0; first < std::ssize(expected); first += cols) {
    double distance = 0;
    double size = 0;
    for (int64_t i = first; i < first + cols; ++i) {
      distance += std::pow(double{got[i]} - expected[i], 2);
      size += std::pow(expected[i], 2);
    }
    if (!std::isfinite(distance)) return std::numeric_limits<double>::infinity();
    if (distance > 0) worst = std::max(worst, std::sqrt(distance / size));
  }
  return worst;
}

std::vector<int32_t> some_tokens(int count, int vocab_size) {
  constexpr int kCommon = 5000;  // the far end of a vocabulary may never have been trained
  std::mt19937 random;
  std::vector<int32_t> tokens(count);
  for (int32_t& token : tokens) token = static_cast<int32_t>(random() % std::min(vocab_size, kCommon));
  return tokens;
}

}  // namespace anywarp::doctor
