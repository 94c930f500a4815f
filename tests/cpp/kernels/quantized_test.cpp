#include "kernels/cpu/quant/quantized.h"

#include <algorithm>
#include <numeric>

#include "core/error.h"
#include "core/format.h"
#include "fixture.h"
#include "kernels/cpu/gemm/amx_linear.h"
#include "kernels/cpu/quant/quant_primitives.h"
#include "support/quantized.h"

namespace anywarp::cpu {

extern const QuantPrimitives kEmulatedAvx2QuantPrimitives, kEmulatedAvx512QuantPrimitives;

namespace {

struct SizedType {
  QuantType type;
  double file_bits;  // for each weight
};

constexpr SizedType kSizedTypes[] = {
    {quant::kQ8_0, 8.5},
    {quant::kQ4_0, 4.5},
    {quant::kQ4_1, 5},
    {quant::kQ5_0, 5.5},
    {quant::kQ5_1, 6},
    {quant::kQ2_K, 2.625},
    {quant::kQ3_K, 3.4375},
    {quant::kQ4_K, 4.5},
    {quant::kQ5_K, 5.5},
    {quant::kQ6_K, 6.5625},
    {quant::kIq4Nl, 4.5},
    {quant::kIq4Xs, 4.25},
    {quant::kMxfp4, 4.25},
    {quant::kNvfp4, 4.5},
    {quant::kQ2_0, 2.25},
    {quant::kIq1S, 1.5625},
    {quant::kIq1M, 1.75},
    {quant::kIq2Xxs, 2.0625},
    {quant::kIq2Xs, 2.3125},
    {quant::kIq2S, 2.5625},
    {quant::kIq3Xxs, 3.0625},
    {quant::kIq3S, 3.4375},
    {quant::integers(4, 32, DType::kFloat32), 5},
    {quant::integers(4, 96, DType::kBFloat16), 4 + 16.0 / 96},
    {quant::integers(8, 128, DType::kFloat16), 8.125},
    {quant::integers(8, 4096, DType::kFloat32), 8},
    {quant::fp8(96), 8},
    {quant::fp8(4096), 8},
};

// Several blocks. Where the type allows it, the last block and the last span are short.
int64_t cols_for(const QuantType& type) { return type.column_unit() > kQuantChunk ? 512 : 352; }

// Every field takes its whole range, and weights stay below about 0.1.
QuantRows random_rows(const QuantType& type, int64_t count, int64_t cols, std::mt19937& generator) {
  const auto between = [&](int low, int high) { return low + static_cast<int>(generator() % (high - low + 1)); };
  const int sub_limit = type.offset != Offset::kSubMin ? 127 : type.bits == 2 ? 15 : 63;
  const int level_limit = type.levels == Levels::kFp8 ? 448 : type.levels == Levels::kIq4 ? 128 : 1 << type.bits;
  const double unit = 1e-4 / level_limit / (type.group > 0 ? sub_limit : 1);
  QuantRows rows(type, count, cols);
  for (uint8_t& code : rows.codes) {
    code = between(0, (1 << type.bits) - 1);
    if (type.levels == Levels::kFp8 && code % 128 == 127) --code;
  }
  for (CodebookChunk& chunk : rows.chunks) chunk = test::random_chunk(*type.codebook, generator);
  for (float& scale : rows.scales) scale = rounded(between(-1000, 1000) * unit, type.scale_dtype);
  for (float& min : rows.mins)
    min = type.offset == Offset::kZeroPoint ? static_cast<float>(between(0, 1 << type.bits))
                                            : rounded(between(-500, 500) * unit * level_limit, type.scale_dtype);
  const int least_sub = sub_limit == 127 && !type.fp8_sub_scales ? -128 : 0;
  for (int8_t& sub : rows.sub_scales) sub = static_cast<int8_t>(between(least_sub, sub_limit));
  for (uint8_t& sub : rows.sub_mins) sub = between(0, sub_limit);
  return rows;
}

// `parts` one below the other, packed from the last to the first, and the same as row-major values.
struct QuantWeights {
  explicit QuantWeights(const std::vector<QuantRows>& parts, bool gated = false)
      : matrix{nullptr, parts[0].type, row_count(parts), parts[0].cols, gated},
        memory(packed_bytes(matrix), 0),
        values(matrix.rows * matrix.cols) {
    matrix.data = memory.data();
    int64_t row = matrix.rows;
    for (auto part = parts.rbegin(); part != parts.rend(); ++part) {
      row -= part->rows;
      pack_rows(matrix, row, *part);
      dequantize(*part, values.data() + row * matrix.cols);
    }
  }

  static int64_t row_count(const std::vector<QuantRows>& parts) {
    int64_t count = 0;
    for (const QuantRows& part : parts) count += part.rows;
    return count;
  }

  QuantMatrix matrix;
  Memory memory;
  std::vector<float> values;
};

QuantWeights random_quant_weights(const QuantType& type, int64_t rows, int64_t cols, std::mt19937& generator,
                                  bool gated = false) {
  return QuantWeights(
      {random_rows(type, rows / 3, cols, generator), random_rows(type, rows - rows / 3, cols, generator)}, gated);
}

std::vector<double> unrounded_product(const QuantLinear& linear, const std::vector<float>& weights) {
  const int64_t cols = linear.weight.cols;
  const int64_t outputs = linear.weight.rows / (linear.weight.gated ? 2 : 1);
  std::vector<double> out;
  for (int64_t token = 0; token < linear.tokens; ++token) {
    const std::vector<double> x = normalised(linear.x + token * cols, linear.gain, cols, linear.eps);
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

TEST(CpuQuantMatrix, UnpacksWhatWasPacked) {
  std::mt19937 generator(1);
  for (const auto& [type, file_bits] : kSizedTypes) {
    for (const bool gated : {false, true}) {
      const QuantWeights weights = random_quant_weights(type, 70, cols_for(type), generator, gated);
      std::vector<float> unpacked(weights.values.size());
      for (int64_t row = 0; row < 70; ++row) unpack_row(weights.matrix, row, &unpacked[row * cols_for(type)]);
      EXPECT_TRUE(unpacked == weights.values) << type.name;
    }
  }
}

TEST(CpuQuantMatrix, TakesLittleMoreThanTheFile) {
  for (const auto& [type, file_bits] : kSizedTypes)
    EXPECT_LE(packed_bytes(QuantMatrix{nullptr, type, 4096, 4096}), 1.12 * 4096 * 4096 * file_bits / 8) << type.name;
}

// People choose these to fit a large model into their memory.
TEST(CpuQuantMatrix, TakesAtMostHalfAByteMoreForAChunkWithACodebook) {
  for (const auto& [type, file_bits] : kSizedTypes) {
    if (type.codebook == nullptr) continue;
    const double chunk_bytes = file_bits * kQuantChunk / 8;
    EXPECT_LE(packed_bytes(QuantMatrix{nullptr, type, 32, 256}), 32 * 8 * (chunk_bytes + 0.5)) << type.name;
  }
}

TEST(CpuQuantMatrix, RefusesWhatDoesNotFit) {
  EXPECT_THROW(packed_bytes(QuantMatrix{nullptr, quant::kQ4_K, 16, 288}), Error);
  EXPECT_THROW(packed_bytes(QuantMatrix{nullptr, quant::integers(4, 48, DType::kFloat16), 16, 96}), Error);
  const QuantWeights weights({QuantRows(quant::kQ4_0, 4, 32)});
  EXPECT_THROW(pack_rows(weights.matrix, 3, QuantRows(quant::kQ4_0, 2, 32)), Error);
  EXPECT_THROW(pack_rows(weights.matrix, 0, QuantRows(quant::kQ8_0, 2, 32)), Error);
}

class CpuQuantLinear : public KernelTest {
 protected:
  void SetUp() override {
    KernelTest::SetUp();
    if (GetParam().emulation != nullptr)
      replaced_ = replace_quant_primitives(
          isa(), isa() == Isa::kAvx2 ? &kEmulatedAvx2QuantPrimitives : &kEmulatedAvx512QuantPrimitives);
  }
  void TearDown() override {
    if (GetParam().emulation != nullptr) replace_quant_primitives(isa(), replaced_);
    KernelTest::TearDown();
  }

  // Activations that rounding leaves as they are: each chunk has its own unit, and reaches 127 of them.
  std::vector<float> representable(int64_t count) {
    std::vector<float> x = random(count, 127);
    for (int64_t chunk = 0; chunk < count; chunk += kQuantChunk) {
      x[chunk + generator_() % kQuantChunk] = generator_() % 2 == 0 ? 127 : -127;
      const float unit = random(1, 0.005F, 0.01F)[0];
      for (int64_t i = chunk; i < chunk + kQuantChunk; ++i) x[i] = std::round(x[i]) * unit;
    }
    return x;
  }

  // With `fused`, x times the gain is representable.
  void check(const QuantType& type, int64_t tokens, int64_t outputs, int64_t cols, int threads, bool fused = false) {
    SCOPED_TRACE(format("{} tokens, {} x {} {}", tokens, outputs, cols, type.name));
    const QuantWeights weights = random_quant_weights(type, outputs * (fused ? 2 : 1), cols, generator_, fused);
    std::vector<float> x = representable(tokens * cols);
    const std::vector<float> bias = random(weights.matrix.rows);
    const std::vector<float> gain = random(cols, 0.5, 1);
    for (size_t i = 0; fused && i < x.size(); ++i) x[i] /= gain[i % cols];
    std::vector<float> out = random(tokens * outputs, fused ? 1 : kNan);
    const QuantLinear linear{.out = out.data(),
                             .x = x.data(),
                             .tokens = tokens,
                             .weight = weights.matrix,
                             .bias = fused ? bias.data() : nullptr,
                             .gain = fused ? gain.data() : nullptr,
                             .eps = 0.01F,
                             .accumulate = fused};
    const std::vector<double> expected = unrounded_product(linear, weights.values);
    run_on(threads, linear);
    EXPECT_TRUE(close(out, expected, 1e-5));
  }

  static std::vector<float> multiply(const QuantWeights& weights, std::span<const float> x, int threads = 1) {
    const int64_t tokens = std::ssize(x) / weights.matrix.cols;
    std::vector<float> out(tokens * weights.matrix.rows);
    run_on(threads, QuantLinear{.out = out.data(), .x = x.data(), .tokens = tokens, .weight = weights.matrix});
    return out;
  }

  // The relative distance from the product of activations that are not rounded.
  static double error_of(const QuantWeights& weights, std::span<const float> x) {
    const std::vector<float> actual = multiply(weights, x);
    const std::vector<double> expected = unrounded_product(
        {.x = x.data(), .tokens = std::ssize(x) / weights.matrix.cols, .weight = weights.matrix}, weights.values);
    double distance = 0;
    for (size_t i = 0; i < actual.size(); ++i) distance += (actual[i] - expected[i]) * (actual[i] - expected[i]);
    return std::sqrt(distance / std::inner_product(expected.begin(), expected.end(), expected.begin(), 0.0));
  }

 private:
  const QuantPrimitives* replaced_ = nullptr;
};

TEST_P(CpuQuantLinear, MatchesForEveryType) {
  for (const auto& [type, file_bits] : kSizedTypes) {
    check(type, 1, 37, cols_for(type), 1);
    check(type, 7, 9, cols_for(type), 1);
    check(type, 17, 9, cols_for(type), 2, true);
  }
}

TEST_P(CpuQuantLinear, MatchesForEveryTileSize) {
  for (const QuantType& type : {quant::kQ2_K, quant::kQ4_0, quant::kQ5_1, quant::kQ6_K, quant::kQ8_0, quant::fp8(32)})
    for (int64_t tokens = 0; tokens <= 3 * kMaxQuantTileTokens; ++tokens) check(type, tokens, 21, type.span, 1);
  for (int64_t tokens = 0; tokens <= kMaxQuantTileTokens; ++tokens) check(quant::kIq2Xs, tokens, 21, 256, 1);
}

TEST_P(CpuQuantLinear, ReadsEveryFp8SubScale) {
  QuantRows rows = random_rows(quant::kNvfp4, 128, kQuantChunk, generator_);
  for (size_t i = 0; i < rows.sub_scales.size(); ++i) rows.sub_scales[i] = static_cast<int8_t>(i / 2);
  std::ranges::fill(rows.codes, 7);
  const QuantWeights weights({rows});
  const std::vector<float> sums = multiply(weights, std::vector<float>(kQuantChunk, 1));
  for (int64_t row = 0; row < rows.rows; ++row) {
    const float expected = kQuantChunk * weights.values[row * kQuantChunk];
    EXPECT_NEAR(sums[row], expected, 1e-5 * std::abs(expected)) << row;
  }
}

TEST_P(CpuQuantLinear, MatchesAcrossBlocksAndTasks) {
  for (const QuantType& type : {quant::kQ4_1, quant::fp8(64)}) {
    for (const int threads : {1, 2, 5}) check(type, 1, 701, 32, threads);  // rounds of shrinking tasks
    check(type, 17, 330, 32, 1);                                           // several groups of strips in a task
    check(type, 17, 35, 288, 1, true);                                     // several blocks of columns in a group
    check(type, 577, 1, 32, 1);                                            // several blocks of tokens
    check(type, 150, 17, 32, 7, true);                                     // tokens cut finer for the threads
  }
}

TEST_P(CpuQuantLinear, DoesNotSaturate) {
  for (const auto& [type, file_bits] : kSizedTypes) {
    QuantRows rows = random_rows(type, 16, 256, generator_);
    const int largest = type.levels == Levels::kFp8 ? 254 : (1 << type.bits) - 1;
    for (size_t i = 0; i < rows.codes.size(); ++i) rows.codes[i] = i / 256 * largest / 15;
    // A codebook's last entries have its largest levels. These have no signs in the even rows, and all in the odd.
    for (size_t i = 0; i < rows.chunks.size(); ++i) {
      CodebookChunk& chunk = rows.chunks[i];
      for (int word = 0; word < type.codebook->index_words(); ++word) chunk.words[word] |= 0xf0f0f0f0;
      if (!type.codebook->shares_signs()) chunk.words[type.codebook->index_words()] = i / 8 % 2 == 0 ? 0 : ~0U;
    }
    const QuantWeights weights({rows});
    std::vector<float> x(512, 1);
    std::fill_n(x.begin(), 256, -1);
    EXPECT_LT(error_of(weights, x), 1e-5) << type.name;
    EXPECT_LT(error_of(weights, std::span(x).first(256)), 1e-5) << type.name;
  }
}

TEST_P(CpuQuantLinear, StaysWithinTwoPercentWithOutliers) {
  for (const auto& [type, file_bits] : kSizedTypes) {
    const QuantWeights weights = random_quant_weights(type, 16, 256, generator_);
    for (const float outlier : {1.0F, 20.0F, 150.0F, 1e6F}) {
      // Many tokens: these weights are far from centred, so one token's rounding errors may all add up.
      std::vector<float> x = random(4352);
      for (int64_t first = 0; first < 4352; first += 256) x[first + generator_() % 256] = outlier;
      EXPECT_LT(error_of(weights, x), 0.02) << type.name << " with " << outlier;
    }
  }
}

TEST_P(CpuQuantLinear, TakesActivationsOfAnySize) {
  const QuantWeights weights = random_quant_weights(quant::kQ4_1, 32, 64, generator_);
  for (const float reach : {1e-30F, 1e30F}) EXPECT_LT(error_of(weights, random(64, reach)), 0.02) << reach;
  for (const float tiny : {0.0F, 1e-44F})
    EXPECT_EQ(multiply(weights, std::vector<float>(64, tiny)), std::vector<float>(32, 0)) << tiny;
}

TEST_P(CpuQuantLinear, PassesOnWhatIsNotFinite) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  for (const QuantType& type : {quant::kQ8_0, quant::kQ4_K, quant::kQ6_K, quant::fp8(128)}) {
    const QuantWeights weights = random_quant_weights(type, 5, 256, generator_);
    for (const float bad : {kNan, kInfinity, -kInfinity}) {
      for (const int64_t tokens : {1, 2}) {
        std::vector<float> x = random(tokens * 256);
        x[generator_() % 256] = bad;
        const std::vector<float> out = multiply(weights, x);
        for (size_t i = 0; i < out.size(); ++i) EXPECT_EQ(std::isfinite(out[i]), i >= 5) << type.name << " " << bad;
      }
    }
  }
}

TEST_P(CpuQuantLinear, GivesATokenTheSameBitsWhateverItsNeighboursAndThreads) {
  for (const auto& [type, file_bits] : kSizedTypes) {
    const int64_t cols = cols_for(type);
    const QuantWeights weights = random_quant_weights(type, 20, cols, generator_);
    const std::vector<float> x = random(17 * cols);
    const std::vector<float> together = multiply(weights, x, 3);
    for (const int64_t tokens : {1, 6}) {
      EXPECT_EQ(multiply(weights, std::span(x).last(tokens * cols)),
                std::vector(together.end() - tokens * 20, together.end()))
          << type.name;
    }
  }
}

TEST_P(CpuQuantLinear, MakesItsOutputsInParts) {
  const QuantWeights weights = random_quant_weights(quant::kQ4_1, 100, 32, generator_);
  const std::vector<float> x = random(17 * 32);
  for (const int64_t parts : {3, 5})
    expect_parts_to_make(multiply(weights, x), QuantLinear{.x = x.data(), .tokens = 17, .weight = weights.matrix},
                         parts);
}

INSTANTIATE_TEST_SUITE_P(, CpuQuantLinear, testing::ValuesIn(product_targets()), testing::PrintToStringParamName());

class AmxQuantLinear : public CpuQuantLinear {
 protected:
  // The last so many tokens together have the bits of each alone, which never goes through the tile registers.
  void compare(const QuantType& type, int64_t rows, int64_t cols, const std::vector<int64_t>& counts, int threads = 1) {
    const QuantWeights weights = random_quant_weights(type, rows, cols, generator_);
    const std::vector<float> x = random(counts.back() * cols);
    std::vector<float> alone;
    for (int64_t token = 0; token < counts.back(); ++token)
      for (const float value : multiply(weights, std::span(x).subspan(token * cols, cols))) alone.push_back(value);
    const int64_t least = type.group == 16 ? kAmxLeastShortRunTokens : kAmxLeastQuantTokens;
    for (const int64_t tokens : counts) {
      SCOPED_TRACE(format("{} tokens, {} x {} {}", tokens, rows, cols, type.name));
      std::vector<float> together;
      EXPECT_EQ(uses_amx([&] { together = multiply(weights, std::span(x).last(tokens * cols), threads); }),
                tokens >= least && type.levels != Levels::kFp8);
      EXPECT_TRUE(std::ranges::equal(together, std::span(alone).last(tokens * rows)));
    }
  }
};

TEST_P(AmxQuantLinear, KeepsTheBitsForEveryType) {
  for (const auto& [type, file_bits] : kSizedTypes) compare(type, 35, cols_for(type), {8, 25});
}

TEST_P(AmxQuantLinear, KeepsTheBitsForEveryTokenCount) {
  std::vector<int64_t> counts(110);
  std::iota(counts.begin(), counts.end(), 1);
  compare(quant::kQ5_1, 19, 96, counts);
  counts.resize(26);
  compare(quant::kQ6_K, 19, 256, counts);
}

TEST_P(AmxQuantLinear, KeepsTheBitsAcrossBlocksAndTasks) {
  for (int64_t chunks = 1; chunks <= 10; ++chunks)  // fewer runs than the pipeline is deep, and odd numbers of them
    compare(quant::kQ8_0, 17, chunks * kQuantChunk, {12, 13, 30});
  compare(quant::kQ4_1, 290, 288, {49});      // two groups of strips, two blocks of columns
  compare(quant::kQ4_0, 33, 32, {288, 577});  // the largest task, and three blocks of tokens
  compare(quant::kIq4Nl, 150, 32, {200}, 3);  // cut both ways for the threads
}

TEST_P(AmxQuantLinear, KeepsWhatIsNotFiniteToItsToken) {
  for (const QuantType& type : {quant::kQ8_0, quant::kQ6_K}) {
    const QuantWeights weights = random_quant_weights(type, 5, 256, generator_);
    for (const float bad : {kNan, std::numeric_limits<float>::infinity()}) {
      std::vector<float> x = random(13 * 256);
      x[7 * 256 + 50] = bad;
      const std::vector<float> out = multiply(weights, x);
      for (size_t i = 0; i < out.size(); ++i) EXPECT_EQ(std::isfinite(out[i]), i / 5 != 7) << type.name << " " << bad;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, AmxQuantLinear, testing::ValuesIn(amx_targets()), testing::PrintToStringParamName());

}  // namespace
}  // namespace anywarp::cpu
