#include "support/values.h"

#include <cmath>
#include <cstdlib>
#include <random>

namespace anywarp::test {
namespace {

std::mt19937& generator() {
  static std::mt19937 engine;
  static const testing::TestInfo* seeded_for = nullptr;
  if (const testing::TestInfo* test = testing::UnitTest::GetInstance()->current_test_info(); test != seeded_for) {
    const std::string_view name = test->name();
    std::seed_seq seed(name.begin(), name.end());
    engine.seed(seed);
    seeded_for = test;
  }
  return engine;
}

}  // namespace

Floats rounded(Floats values, DType dtype) {
  for (float& value : values) {
    uint32_t narrow = 0;
    store_float(&narrow, dtype, 0, value);
    value = load_float(&narrow, dtype, 0);
  }
  return values;
}

Floats random_floats(int64_t count, DType dtype, float deviation, float mean) {
  std::normal_distribution<float> normal(mean, deviation);
  std::mt19937& engine = generator();
  Floats values(count);
  for (float& value : values) value = normal(engine);
  return rounded(std::move(values), dtype);
}

int random_int(int least, int most) { return std::uniform_int_distribution<int>(least, most)(generator()); }

Tensor to_device(Device& device, DType dtype, const Shape& shape, const Floats& values) {
  EXPECT_EQ(shape.count(), std::ssize(values));
  Tensor tensor = Tensor::empty(device, dtype, shape);
  std::vector<std::byte> bytes(tensor.bytes());
  convert(bytes.data(), dtype, values.data(), DType::kFloat32, tensor.count());
  tensor.upload(bytes.data());
  return tensor;
}

Tensor to_device(Device& device, const std::vector<int32_t>& values) {
  Tensor tensor = Tensor::empty(device, DType::kInt32, {std::ssize(values)});
  tensor.upload(values.data());
  return tensor;
}

ops::Matrix matrix_on(Device& device, DType dtype, int64_t cols, const Floats& values, bool gated, int64_t members) {
  const auto storage = std::make_shared<Storage>(device);
  ops::Matrix set(storage, dtype, std::ssize(values) / cols / members, cols, gated, {}, members);
  storage->allocate();
  ops::MatrixWriter writer(device, [](int64_t) {});
  for (int64_t member = 0; member < members; ++member) {
    writer.write(set.members(member, 1), 0, set.rows(), [&](int64_t first, int64_t count, void* out) {
      convert(out, dtype, &values[(member * set.rows() + first) * cols], DType::kFloat32, count * cols);
    });
  }
  return set;
}

Tensor poisoned(Device& device, DType dtype, const Shape& shape) {
  Tensor tensor = Tensor::empty(device, dtype, shape);
  tensor.upload(std::vector<uint8_t>(tensor.bytes(), 0xff).data());
  return tensor;
}

Floats floats_of(const Tensor& tensor) {
  std::vector<std::byte> bytes(tensor.bytes());
  tensor.download(bytes.data());
  Floats values(tensor.count());
  convert(values.data(), DType::kFloat32, bytes.data(), tensor.dtype(), tensor.count());
  return values;
}

std::vector<int32_t> ints_of(const Tensor& tensor) {
  std::vector<int32_t> values(tensor.count());
  tensor.download(values.data());
  return values;
}

testing::AssertionResult agrees(const Floats& actual, const Floats& expected, int64_t cols, DType dtype) {
  const double bound = dtype == DType::kFloat32 ? 2e-5 : dtype == DType::kFloat16 ? 2e-3 : 1.6e-2;
  if (actual.size() != expected.size() || expected.empty())
    return testing::AssertionFailure() << actual.size() << " values against " << expected.size();
  for (int64_t first = 0; first < std::ssize(expected); first += cols) {
    double distance = 0;
    double size = 0;
    for (int64_t i = first; i < first + cols; ++i) {
      distance += std::pow(double{actual[i]} - expected[i], 2);
      size += std::pow(expected[i], 2);
    }
    if (!(std::sqrt(distance) <= bound * std::sqrt(size)))
      return testing::AssertionFailure() << "row " << first / cols << " is off by " << std::sqrt(distance / size);
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult refuses(Status status, std::string_view words, const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    if (error.status() == status && std::string_view(error.what()).find(words) != std::string_view::npos)
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << "status " << static_cast<int>(error.status()) << ": " << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

ScopedVariable::ScopedVariable(const char* name, const std::string& value) : name_(name), before_(environment(name)) {
  setenv(name, value.c_str(), 1);
}

ScopedVariable::~ScopedVariable() {
  if (before_) {
    setenv(name_, before_->c_str(), 1);
  } else {
    unsetenv(name_);
  }
}

}  // namespace anywarp::test
