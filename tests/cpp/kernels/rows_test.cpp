#include <bit>
#include <numeric>

#include "fixture.h"

namespace anywarp::cpu {
namespace {

constexpr int64_t kCounts[] = {1, 3, 8, 15, 16, 17, 67, 1100};
constexpr float kInfinity = std::numeric_limits<float>::infinity();

bool same(float a, float b) {
  return std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b) || (std::isnan(a) && std::isnan(b));
}

class CpuRows : public KernelTest {};

TEST_P(CpuRows, WidensEvery16BitValue) {
  std::vector<uint16_t> bits(65536 + 3);
  std::iota(bits.begin(), bits.end(), 0);
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    std::vector<float> out(bits.size(), 7);
    widen(isa(), out.data(), bits.data(), dtype, std::ssize(bits));
    for (int64_t i = 0; i < std::ssize(bits); ++i)
      ASSERT_TRUE(same(out[i], load_float(bits.data(), dtype, i))) << dtype << " " << i;
  }
}

// In place, both ways.
TEST_P(CpuRows, NarrowsToTheNearestEven) {
  std::vector<float> values{0, -0.0F, 65504, 65519, 65520, 1e-7, 1e-40, 3.4e38, kInfinity, -kInfinity, kNan};
  values.push_back(std::bit_cast<float>(0x7f800001));  // a NaN that truncation would make infinite
  for (int i = 0; i < 3001; ++i) values.push_back(std::bit_cast<float>(static_cast<uint32_t>(generator_()) & ~0xfffU));
  for (const DType dtype : kFloatTypes) {
    std::vector<float> row = values;
    narrow(isa(), row.data(), dtype, row.data(), std::ssize(row));
    widen(isa(), row.data(), row.data(), dtype, std::ssize(row));
    for (size_t i = 0; i < row.size(); ++i)
      ASSERT_TRUE(same(row[i], rounded(values[i], dtype))) << dtype << " " << values[i];
  }
}

TEST_P(CpuRows, AddsInPlace) {
  for (const int64_t count : kCounts) {
    std::vector<float> a = random(count);
    const std::vector<float> b = random(count);
    std::vector<float> expected(count);
    for (int64_t i = 0; i < count; ++i) expected[i] = a[i] + b[i];
    add(isa(), a.data(), a.data(), b.data(), count);
    EXPECT_EQ(a, expected);
  }
}

TEST_P(CpuRows, GatesOverTheWholeRange) {
  for (const float reach : {1.0F, 10.0F, 200.0F, 1e30F}) {
    for (const int64_t count : kCounts) {
      const std::vector<float> gate = random(count, reach);
      const std::vector<float> up = random(count, 4);
      std::vector<double> expected(count);
      for (int64_t i = 0; i < count; ++i) expected[i] = silu(gate[i]) * up[i];
      std::vector<float> out(count, kNan);
      glu(isa(), out.data(), gate.data(), up.data(), count, Activation::kSilu);
      EXPECT_TRUE(close(out, expected, 1e-6)) << reach;
      for (int64_t i = 0; i < count; ++i) {
        const double x = gate[i];
        expected[i] = x / (1 + std::exp(-2 * 0.7978845608028654 * (x + 0.044715 * x * x * x))) * up[i];
      }
      glu(isa(), out.data(), gate.data(), up.data(), count, Activation::kGeluTanh);
      EXPECT_TRUE(close(out, expected, 2e-5)) << reach;
    }
  }
}

TEST_P(CpuRows, GatingKeepsNan) {
  const float one = 1;
  float out = 0;
  glu(isa(), &out, &kNan, &one, 1, Activation::kSilu);
  EXPECT_TRUE(std::isnan(out));
}

TEST_P(CpuRows, NormalisesInPlace) {
  for (const float reach : {0.01F, 1e6F}) {
    for (const int64_t count : kCounts) {
      std::vector<float> x = random(count, reach);
      const std::vector<float> gain = random(count, 0.5, 1);
      const std::vector<double> expected = normalised(x.data(), gain.data(), count, 1e-5);
      rms_norm(isa(), x.data(), x.data(), gain.data(), count, 1e-5);
      EXPECT_TRUE(close(x, expected, 2e-6)) << count;
    }
  }
}

TEST_P(CpuRows, RotatesInPlace) {
  for (const int dim : {2, 6, 32, 78, 256}) {
    std::vector<float> x = random(dim);
    const std::vector<float> angles = random(dim);
    const std::vector<double> expected = rotated({x.begin(), x.end()}, angles.data());
    rotate(isa(), x.data(), x.data(), angles.data(), dim);
    EXPECT_TRUE(close(x, expected, 1e-6)) << dim;
  }
}

TEST_P(CpuRows, FindsTheFirstOfEqualPeaks) {
  for (const int64_t count : kCounts) {
    for (const int64_t first : {int64_t{0}, count / 2, count - 1}) {
      std::vector<float> x = random(count, 1, -5);  // all below the zeros that pad a vector
      x[first] = x.back() = -2;
      const Peak peak = argmax(isa(), x.data(), count);
      EXPECT_EQ(peak.index, first);
      EXPECT_TRUE(peak.finite);
    }
  }
}

TEST_P(CpuRows, ReportsValuesThatAreNotFinite) {
  for (const float odd : {kNan, -kInfinity, kInfinity}) {
    for (const int64_t place : {0, 300, 600}) {
      std::vector<float> x = random(601);
      x[44] = 2;
      x[place] = odd;
      const Peak peak = argmax(isa(), x.data(), std::ssize(x));
      EXPECT_EQ(peak.index, odd == kInfinity ? place : 44);
      EXPECT_FALSE(peak.finite);
    }
  }
  const float hopeless[] = {kNan, kNan, -kInfinity};
  EXPECT_EQ(argmax(isa(), hopeless, 2).index, 0);
  EXPECT_EQ(argmax(isa(), hopeless, 3).index, 2);
}

TEST_P(CpuRows, SumsExponentials) {
  for (const int64_t count : {1, 17, 1024, 3001}) {
    std::vector<float> x = random(count);
    x[count / 2] = 2;
    if (count > 1) x[0] = -3e38F;
    double expected = 0;
    for (const float value : x) expected += std::exp(value - 2.0);
    EXPECT_NEAR(exp_sum(isa(), x.data(), count, 2), expected, 2e-6 * expected) << count;
  }
}

// A probe that skipped lines would flatter the memory.
TEST_P(CpuRows, TheBandwidthProbeReadsEveryWord) {
  for (const int64_t lines : {1, 2, 7, 101}) {
    std::vector<uint32_t> words(lines * kLineFloats);
    uint32_t checksum = 0;
    for (uint32_t& word : words) checksum ^= word = generator_();
    for (const int streams : {1, 2, 4})
      EXPECT_EQ(
          primitives_of(isa()).read(reinterpret_cast<const std::byte*>(words.data()), lines * kLineBytes, streams),
          checksum);
  }
}

INSTANTIATE_TEST_SUITE_P(, CpuRows, testing::ValuesIn(targets()), testing::PrintToStringParamName());

}  // namespace
}  // namespace anywarp::cpu
