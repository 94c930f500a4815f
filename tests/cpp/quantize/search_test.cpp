#include "formats/quantize/search.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <random>

#include "formats/gguf/blocks.h"
#include "formats/quantize/encode.h"

namespace anywarp {
namespace {

constexpr int64_t kRows = 13;  // so that the last vector of spans is not full
constexpr int64_t kCols = 768;

struct Searched {
  QuantType type;
  double error;  // on normal weights: a little above what the search gives, and below what plain rounding does
};

void PrintTo(const Searched& searched, std::ostream* out) { *out << searched.type.name; }

class Search : public testing::TestWithParam<Searched> {
 protected:
  // `shape` turns a normal value and its index into a weight.
  static std::vector<float> weights(const std::function<float(float, int)>& shape) {
    std::mt19937 random(1);
    std::normal_distribution<float> normal;
    std::vector<float> values(kRows * kCols);
    for (int i = 0; i < std::ssize(values); ++i) values[i] = shape(normal(random), i);
    return values;
  }

  // Through the bytes of a file, which must lose nothing.
  static std::vector<float> restored(const std::vector<float>& values, Isa isa = chosen_isa()) {
    QuantRows rows(GetParam().type, kRows, kCols);
    quantize(isa, values.data(), rows);
    std::vector<float> direct(values.size());
    dequantize(rows, direct.data());

    const gguf::TensorType& type = *gguf::find_type(rows.type.name);
    std::vector<char> blocks(kRows * type.row_bytes(kCols));
    gguf::encode_rows(rows, blocks.data());
    gguf::decode_rows(type, blocks.data(), kRows, kCols, rows);
    std::vector<float> stored(values.size());
    dequantize(rows, stored.data());
    EXPECT_EQ(stored, direct);
    return stored;
  }

  static double error_on(const std::function<float(float, int)>& shape) {
    const std::vector<float> values = weights(shape);
    const std::vector<float> back = restored(values);
    double misses = 0;
    double squares = 0;
    for (size_t i = 0; i < values.size(); ++i) {
      misses += std::pow(double{back[i]} - values[i], 2);
      squares += std::pow(double{values[i]}, 2);
    }
    return std::sqrt(misses / squares);
  }
};

TEST_P(Search, BeatsPlainRoundingAtAnyUsualSize) {
  for (const float size : {0.002F, 0.02F, 1.0F, 10000.0F})
    EXPECT_LT(error_on([&](float x, int) { return size * x; }), GetParam().error) << size;
}

TEST_P(Search, CopesWithAwkwardWeights) {
  const double bound = 2 * GetParam().error;
  EXPECT_LT(error_on([](float x, int) { return std::fabs(x); }), bound);
  EXPECT_LT(error_on([](float x, int) { return -3 - std::fabs(x); }), bound);
  EXPECT_LT(error_on([](float, int) { return 0.37F; }), bound);
  EXPECT_LT(error_on([](float, int) { return -0.37F; }), bound);
  EXPECT_LT(error_on([](float x, int i) { return i % 301 == 0 ? 1000 * x : x; }), bound);
  EXPECT_LT(error_on([](float x, int i) { return i / 32 % 3 == 0 ? 0 : x; }), bound);
  EXPECT_LT(error_on([](float x, int) { return std::copysign(kLargestQuantizable, x); }), bound);
}

TEST_P(Search, KeepsZerosAndDoesNoHarmToTinyWeights) {
  const std::vector<float> zeros(kRows * kCols);
  EXPECT_EQ(restored(zeros), zeros);
  for (const float size : {1e-5F, 1e-7F, 1e-20F, 1e-42F})
    EXPECT_LE(error_on([&](float x, int) { return size * x; }), 1) << size;
}

TEST_P(Search, GivesTheSameOnEveryInstructionSet) {
  const std::vector<float> values = weights([](float x, int) { return x * x * x; });
  EXPECT_EQ(restored(values, Isa::kPortable), restored(values, supported_isa()));
}

INSTANTIATE_TEST_SUITE_P(Types, Search,
                         testing::Values(Searched{quant::kQ4_0, 0.0840}, Searched{quant::kQ5_0, 0.0418},
                                         Searched{quant::kQ5_1, 0.0360}, Searched{quant::kQ8_0, 0.0053},
                                         Searched{quant::kQ4_K, 0.0725}, Searched{quant::kQ5_K, 0.0360},
                                         Searched{quant::kQ6_K, 0.0175}),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace anywarp
