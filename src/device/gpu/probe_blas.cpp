#include <cmath>
#include <cstring>
#include <random>

#include "core/error.h"
#include "core/math.h"
#include "device/gpu/probe.h"

namespace anywarp::probe {
namespace {

// The rows of both operands repeat, so that the host can check a large product quickly. The periods are primes, and
// so fit no library's tiles.
constexpr int64_t kTokenPeriod = 13;
constexpr int64_t kRowPeriod = 17;

struct ProductShape {
  int tokens;
  int rows;
  int stride;
};

// `rows` rows on the card, made by repeating those of `pattern`.
std::shared_ptr<void> repeated(Driver& driver, const std::vector<float>& pattern, int64_t width, int64_t rows,
                               DType dtype) {
  const int64_t period = std::ssize(pattern) * size_of(dtype);
  const int64_t bytes = rows * width * size_of(dtype);
  std::vector<std::byte> stored(round_up(bytes, period));
  convert(stored.data(), dtype, pattern.data(), DType::kFloat32, std::ssize(pattern));
  for (int64_t at = period; at < bytes; at += period) std::memcpy(&stored[at], stored.data(), period);
  return on_card(driver, stored.data(), bytes);
}

// All numbers are whole multiples of a row's unit, and all sums are exact in float32. But float32 operands have more
// bits than TF32 keeps, and the sums more than a 16-bit type does.
class BlasQuestion {
 public:
  BlasQuestion(Driver& driver, ProductShape shape, DType dtype, bool with_subnormals)
      : driver_(driver), shape_(shape), dtype_(dtype), units_(kTokenPeriod, 0x1p-7F) {
    const int largest = dtype == DType::kFloat32 ? 8191 : 127;
    if (with_subnormals) units_[1] = 0x1p-24F;
    std::mt19937 random;
    const auto draw = [&](int limit) {
      return static_cast<float>(static_cast<int>(random() % (2 * limit + 1)) - limit);
    };
    std::vector<float> x(kTokenPeriod * shape.stride);
    std::vector<float> weight(kRowPeriod * shape.stride);
    for (size_t i = 0; i < x.size(); ++i) x[i] = draw(largest) * units_[i / shape.stride];
    for (float& value : weight) value = draw(2);
    for (int64_t i = 0; i < kTokenPeriod * kRowPeriod; ++i) {
      float& sum = sums_.emplace_back();
      for (int k = 0; k < shape.stride; ++k)
        sum += x[i / kRowPeriod * shape.stride + k] * weight[i % kRowPeriod * shape.stride + k];
    }
    for (int64_t i = 0; i < kTokenPeriod * shape.rows; ++i) before_.push_back(draw(127) * units_[i / shape.rows]);
    x_ = repeated(driver, x, shape.stride, shape.tokens, dtype);
    weight_ = repeated(driver, weight, shape.stride, shape.rows, dtype);
  }

  void ask(DType out_dtype, bool accumulate) const {
    const auto [tokens, rows, stride] = shape_;
    const std::shared_ptr<void> out = repeated(driver_, before_, rows, tokens, out_dtype);
    driver_.multiply({out.get(), x_.get(), weight_.get(), out_dtype, dtype_, tokens, rows, stride, accumulate});
    const int64_t row_bytes = rows * size_of(out_dtype);
    std::vector<std::byte> stored(tokens * row_bytes);
    driver_.download(stored.data(), out.get(), std::ssize(stored));
    driver_.synchronize();

    const float last_place = out_dtype == DType::kFloat32 ? 0 : out_dtype == DType::kFloat16 ? 0x1p-10F : 0x1p-7F;
    std::vector<float> got(rows);
    for (int64_t token = 0; token < tokens; ++token) {
      const int64_t like = token % kTokenPeriod;
      const std::byte* row = &stored[token * row_bytes];
      if (like < token && std::memcmp(row, &stored[like * row_bytes], row_bytes) == 0) continue;
      convert(got.data(), DType::kFloat32, row, out_dtype, rows);
      for (int64_t i = 0; i < rows; ++i) {
        const float sum = sums_[like * kRowPeriod + i % kRowPeriod];
        const float start = accumulate ? before_[like * rows + i] : 0;
        if (!(std::abs(got[i] - sum - start) <= units_[like] / 2 + last_place * (std::abs(sum) + std::abs(start))))
          throw Error(Status::kDevice,
                      "A product of {} x {} x {} {} into {} disagrees with the CPU: element {}, {} is {}, not {}.",
                      tokens, rows, stride, dtype_, out_dtype, token, i, got[i], sum + start);
      }
    }
  }

 private:
  Driver& driver_;
  ProductShape shape_;
  DType dtype_;
  std::vector<float> units_;   // [kTokenPeriod]
  std::vector<float> sums_;    // [kTokenPeriod, kRowPeriod]
  std::vector<float> before_;  // [kTokenPeriod, rows]: what the result holds at first
  std::shared_ptr<void> x_;
  std::shared_ptr<void> weight_;
};

}  // namespace

// A library chooses its kernel by the sizes.
void check_blas(Driver& driver, DType dtype, bool may_flush_float16) {
  const BlasQuestion ragged(driver, {70, 136, 56}, dtype, dtype == DType::kFloat16 && !may_flush_float16);
  for (const bool accumulate : {false, true}) {
    ragged.ask(DType::kFloat32, accumulate);
    if (dtype != DType::kFloat32) ragged.ask(dtype, accumulate);
  }
  const BlasQuestion large(driver, {512, 4096, 2048}, dtype, false);
  large.ask(DType::kFloat32, true);
  if (dtype != DType::kFloat32) large.ask(dtype, false);
}

}  // namespace anywarp::probe
