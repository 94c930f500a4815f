#include <numeric>

#include "core/format.h"
#include "fixture.h"
#include "kernels/cpu/gemm/amx_linear.h"

namespace anywarp::cpu {
namespace {

struct Shape {
  int64_t tokens;
  int64_t rows;
  int64_t cols;
};

enum Fusion { kPlain = 0, kBias = 1, kNorm = 2, kGated = 4, kAccumulate = 8, kEverything = 15 };

// Row-major values, and the same packed in two calls that meet inside a panel.
struct Weights {
  Weights(std::vector<float> source, DType dtype, int64_t rows, bool gated)
      : values(std::move(source)),
        matrix{nullptr, dtype, rows, std::ssize(values) / rows, gated},
        memory(packed_bytes(matrix), 0) {
    matrix.data = memory.data();
    std::vector<std::byte> stored(values.size() * size_of(dtype));
    convert(stored.data(), dtype, values.data(), DType::kFloat32, std::ssize(values));
    convert(values.data(), DType::kFloat32, stored.data(), dtype, std::ssize(values));
    const int64_t cut = rows / 3;
    pack_rows(matrix, cut, rows - cut, stored.data() + cut * matrix.cols * size_of(dtype));
    pack_rows(matrix, 0, cut, stored.data());
  }

  std::vector<float> values;
  PackedMatrix matrix;
  Memory memory;
};

std::vector<double> reference(const Linear& linear, const std::vector<float>& weights, DType operand) {
  const int64_t cols = linear.weight.cols;
  const int64_t outputs = linear.weight.rows / (linear.weight.gated ? 2 : 1);
  std::vector<double> out;
  for (int64_t token = 0; token < linear.tokens; ++token) {
    std::vector<double> x = normalised(linear.x + token * cols, linear.gain, cols, linear.eps);
    for (double& value : x) value = rounded(value, operand);
    const auto product = [&](int64_t row) {
      return std::inner_product(x.begin(), x.end(), &weights[row * cols],
                                linear.bias != nullptr ? linear.bias[row] : 0.0);
    };
    for (int64_t row = 0; row < outputs; ++row) {
      const double value = linear.weight.gated ? silu(product(row)) * product(outputs + row) : product(row);
      out.push_back(value + (linear.accumulate ? linear.out[out.size()] : 0));
    }
  }
  return out;
}

class CpuLinear : public KernelTest {
 protected:
  Weights random_weights(DType dtype, int64_t rows, int64_t cols, bool gated = false) {
    return {random(rows * cols, 2 / std::sqrt(static_cast<float>(cols))), dtype, rows, gated};
  }

  void check(Shape shape, int fusion, int threads, std::span<const DType> dtypes = kFloatTypes) {
    for (const DType dtype : dtypes) {
      SCOPED_TRACE(format("{} tokens, {} x {} {}, fusion {}", shape.tokens, shape.rows, shape.cols, dtype, fusion));
      const bool gated = (fusion & kGated) != 0;
      const Weights weights = random_weights(dtype, shape.rows * (gated ? 2 : 1), shape.cols, gated);
      const std::vector<float> x = random(shape.tokens * shape.cols);
      const std::vector<float> bias = random(weights.matrix.rows);
      const std::vector<float> gain = random(shape.cols, 0.5, 1);
      std::vector<float> out = random(shape.tokens * shape.rows, (fusion & kAccumulate) != 0 ? 1 : kNan);
      const Linear linear{.out = out.data(),
                          .x = x.data(),
                          .tokens = shape.tokens,
                          .weight = weights.matrix,
                          .bias = (fusion & kBias) != 0 ? bias.data() : nullptr,
                          .gain = (fusion & kNorm) != 0 ? gain.data() : nullptr,
                          .eps = 0.01F,
                          .accumulate = (fusion & kAccumulate) != 0};
      const std::vector<double> expected = reference(linear, weights.values, operand_for(dtype));
      run_on(threads, linear);
      // A normalised activation may round to the other side in float32 than in the reference.
      EXPECT_TRUE(close(out, expected, linear.gain != nullptr && operand_for(dtype) != DType::kFloat32 ? 5e-3 : 1e-5));
    }
  }

  static std::vector<float> multiply(const Weights& weights, std::span<const float> x, int threads) {
    const int64_t tokens = std::ssize(x) / weights.matrix.cols;
    std::vector<float> out(tokens * weights.matrix.rows, kNan);
    run_on(threads, Linear{.out = out.data(), .x = x.data(), .tokens = tokens, .weight = weights.matrix});
    return out;
  }
};

TEST_P(CpuLinear, UnpacksWhatWasPacked) {
  for (const DType dtype : kFloatTypes) {
    for (const bool gated : {false, true}) {
      const Weights weights = random_weights(dtype, 70, 301, gated);
      std::vector<float> unpacked(weights.values.size());
      for (int64_t row = 0; row < 70; ++row) unpack_row(weights.matrix, row, &unpacked[row * 301]);
      EXPECT_EQ(unpacked, weights.values) << dtype;
    }
  }
}

TEST_P(CpuLinear, MatchesForEveryTileSize) {
  for (int64_t tokens = 1; tokens <= 2 * kMaxTileTokens + 1; ++tokens) check({tokens, 37, 67}, kPlain, 1);
}

TEST_P(CpuLinear, MatchesForEveryFusion) {
  for (int fusion = kPlain; fusion <= kEverything; ++fusion) check({7, 43, 51}, fusion, 1);
}

TEST_P(CpuLinear, MatchesAtTheSmallestSizes) {
  for (const Shape shape : {Shape{1, 1, 1}, {2, 16, 2}, {1, 17, 32}, {50, 1, 3}, {0, 5, 5}})
    check(shape, kEverything, 2);
}

TEST_P(CpuLinear, MatchesAcrossBlocksAndTasks) {
  check({1, 1101, 131}, kPlain, 2);      // several strips in a streaming task
  check({13, 650, 259}, kBias, 1);       // several groups of strips in a task, several blocks of columns
  check({49, 35, 531}, kEverything, 3);  // decoded blocks
  check({541, 19, 37}, kAccumulate, 1);  // several blocks of tokens
  check({150, 33, 35}, kGated, 7);       // tokens cut finer for the threads
}

TEST_P(CpuLinear, KeepsActivationsBeyondFloat16) {
  for (const DType dtype : kFloatTypes) {
    const Weights weights({0.5, 0.25}, dtype, 1, false);
    for (const size_t tokens : {1, 60})
      EXPECT_EQ(multiply(weights, std::vector<float>(2 * tokens, 0x1p20F), 1), std::vector<float>(tokens, 0x3p18F));
  }
}

TEST_P(CpuLinear, GivesATokenTheSameBitsWhateverItsNeighboursAndThreads) {
  constexpr int64_t kRows = 40;
  constexpr int64_t kCols = 301;
  for (const DType dtype : kFloatTypes) {
    const Weights weights = random_weights(dtype, kRows, kCols);
    std::vector<float> x = random(53 * kCols);
    std::fill(x.begin() + kCols, x.begin() + 2 * kCols, kNan);
    std::vector<float> batched = multiply(weights, x, 3);
    batched.resize(kRows);
    const int64_t fewest = isa() == Isa::kAmx && dtype == DType::kBFloat16 ? kAmxLeastBFloat16Tokens : 1;
    std::vector<float> few = multiply(weights, std::span(x).first(fewest * kCols), 1);
    few.resize(kRows);
    EXPECT_EQ(batched, few) << dtype;
  }
}

TEST_P(CpuLinear, MakesItsOutputsInParts) {
  const Weights weights = random_weights(DType::kBFloat16, 100, 33);
  const std::vector<float> x = random(17 * 33);
  for (const int64_t parts : {3, 5})
    expect_parts_to_make(multiply(weights, x, 1), Linear{.x = x.data(), .tokens = 17, .weight = weights.matrix}, parts);
}

INSTANTIATE_TEST_SUITE_P(, CpuLinear, testing::ValuesIn(product_targets()), testing::PrintToStringParamName());

class AmxLinear : public CpuLinear {
 protected:
  void check_tiles(Shape shape, int fusion, int threads) {
    constexpr DType kOnly[] = {DType::kBFloat16};
    EXPECT_EQ(uses_amx([&] { check(shape, fusion, threads, kOnly); }), shape.tokens >= kAmxLeastBFloat16Tokens);
  }
};

TEST_P(AmxLinear, MatchesForEveryTokenCount) {
  for (int64_t tokens = 1; tokens <= 113; ++tokens) check_tiles({tokens, 19, 35}, kPlain, 1);
}

TEST_P(AmxLinear, MatchesForEveryFusion) {
  for (int fusion = kPlain; fusion <= kEverything; ++fusion) check_tiles({21, 43, 51}, fusion, 1);
}

TEST_P(AmxLinear, MatchesAcrossBlocksAndTasks) {
  check_tiles({9, 70, 1025}, kBias, 1);        // three blocks of columns, strip by strip
  check_tiles({49, 290, 513}, kPlain, 1);      // two groups of strips, two blocks of columns
  check_tiles({577, 17, 3}, kEverything, 1);   // three blocks of tokens
  check_tiles({288, 33, 32}, kAccumulate, 1);  // the largest task
  check_tiles({200, 150, 33}, kGated, 3);      // cut both ways for the threads
}

TEST_P(AmxLinear, GivesATokenOneResultAmongFewAndOneAmongMany) {
  constexpr int64_t kRows = 20;
  constexpr int64_t kCols = 545;
  const Weights weights = random_weights(DType::kBFloat16, kRows, kCols);
  const std::vector<float> x = random(101 * kCols);
  const auto last_of = [&](int64_t tokens, int threads) {
    const std::vector<float> out = multiply(weights, std::span(x).last(tokens * kCols), threads);
    return std::vector(out.end() - kRows, out.end());
  };
  EXPECT_EQ(last_of(1, 1), last_of(kAmxLeastBFloat16Tokens - 1, 2));
  for (const int64_t tokens : {17, 32, 101}) EXPECT_EQ(last_of(kAmxLeastBFloat16Tokens, 1), last_of(tokens, 3));
}

INSTANTIATE_TEST_SUITE_P(, AmxLinear, testing::ValuesIn(amx_targets()), testing::PrintToStringParamName());

TEST(CpuLinearScratch, NeverShrinksAsTokensGrow) {
  const PackedMatrix weight{nullptr, DType::kBFloat16, 64, 4096};
  for (int64_t tokens = 0; tokens < 600; ++tokens)
    EXPECT_LE(scratch_bytes(Linear{.tokens = tokens, .weight = weight}, 3),
              scratch_bytes(Linear{.tokens = tokens + 1, .weight = weight}, 3));
}

}  // namespace
}  // namespace anywarp::cpu
