#include "ops/gemm/linear.h"

#include <cmath>

#include "ops/rows/copy.h"
#include "ops/rows/elementwise.h"
#include "support/devices.h"

namespace anywarp::test {
namespace {

enum Form : unsigned {
  kPlain = 0,
  kNorm = 1,
  kBias = 2,
  kGated = 4,
  kAccumulate = 8,
  kNarrowIn = 16,
  kNarrowOut = 32,
  kGelu = 64
};

struct Case {
  int64_t outputs;
  int64_t cols;
  unsigned form;
  std::vector<int64_t> token_counts;
  float deviation = 1;
};

class LinearOp : public OnEachDevice {
 protected:
  void check(const Case& c, DType dtype) {
    const auto has = [&](Form form) { return (c.form & form) != 0; };
    const int64_t rows = has(kGated) ? 2 * c.outputs : c.outputs;
    const DType in_dtype = has(kNarrowIn) ? dtype : DType::kFloat32;
    const DType out_dtype = has(kNarrowOut) ? dtype : DType::kFloat32;
    const Floats weight = random_floats(rows * c.cols, dtype, 1 / std::sqrt(static_cast<float>(c.cols)));
    const Floats gain = random_floats(c.cols, DType::kFloat32, 0.3F, 1);
    const Floats bias = has(kBias) ? random_floats(rows) : Floats();
    const ops::Matrix matrix = matrix_on(device(), dtype, c.cols, weight, has(kGated));
    ops::Fusion fusion{.accumulate = has(kAccumulate),
                       .activation = has(kGelu) ? Activation::kGeluTanh : Activation::kSilu};
    if (has(kNorm)) fusion.norm = {to_device(device(), DType::kFloat32, {c.cols}, gain), 0.5F};
    if (has(kBias)) fusion.bias = to_device(device(), DType::kFloat32, {rows}, bias);

    for (const int64_t tokens : c.token_counts) {
      const Floats x = random_floats(tokens * c.cols, in_dtype, c.deviation);
      const Floats before = random_floats(tokens * c.outputs, out_dtype);
      Floats expected = reference::linear(has(kNorm) ? reference::rms_norm(x, gain, 0.5F) : x, weight, c.cols, bias);
      if (has(kGated)) {
        const auto half = [&](int64_t first) {
          return reference::copy(expected, first, {tokens, c.outputs}, {rows, 1});
        };
        expected = reference::glu(half(0), half(c.outputs), fusion.activation);
      }
      if (has(kAccumulate)) expected = reference::add(expected, before);

      const Tensor input = to_device(device(), in_dtype, {tokens, c.cols}, x);
      const Shape shape = {tokens, c.outputs};
      const Tensor out =
          has(kAccumulate) ? to_device(device(), out_dtype, shape, before) : poisoned(device(), out_dtype, shape);
      run([&](Workspace& workspace) { ops::linear(workspace, out, input, matrix, fusion); });
      EXPECT_TRUE(agrees(floats_of(out), expected, c.outputs, dtype))
          << tokens << " x " << c.cols << " -> " << c.outputs << ", form " << c.form << ", " << dtype;
    }
  }
};
INSTANTIATE_TEST_SUITE_P(On, LinearOp, testing::ValuesIn(device_cases()),
                         [](const auto& which) { return which.param.label; });

TEST_P(LinearOp, EveryFusedFormAtAwkwardSizes) {
  const std::vector<int64_t> tokens = {1, 2, 33, 67};
  for (const Case& c : own_share<Case>({{37, 3, kPlain, tokens},
                                        {131, 203, kNorm | kBias, tokens},
                                        {75, 136, kNorm | kGated | kNarrowOut, tokens},
                                        {50, 264, kAccumulate | kNarrowIn, tokens},
                                        {96, 77, kBias | kGated | kAccumulate, tokens},
                                        {43, 72, kNorm | kGated | kGelu, tokens},
                                        {41, 640, kBias | kNarrowIn | kNarrowOut | kAccumulate, tokens}})) {
    for (const DType dtype : dtypes()) check(c, dtype);
  }
}

TEST_P(LinearOp, RowsLongerThanABlock) {
  for (const Case& c : own_share<Case>(
           {{21, 2056, kNorm, {1}}, {18, 8961, kNorm | kGated, {1}}, {30, 18944, kAccumulate | kNarrowIn, {1, 3}}})) {
    for (const DType dtype : dtypes()) check(c, dtype);
  }
}

TEST_P(LinearOp, ColumnsSplitAmongBlocks) {
  for (const Case& c : own_share<Case>({{70, 2700, kBias | kAccumulate, {5, 40}}, {33, 1300, kNorm | kGated, {32}}})) {
    for (const DType dtype : dtypes()) check(c, dtype);
  }
}

TEST_P(LinearOp, ProductsThatFillTheCard) {
  // A real card has many more cores to fill than a simulated one.
  const int64_t tokens = GetParam().device.empty() ? 2200 : 150;
  for (const Case& c : own_share<Case>({{515, 72, kBias, {tokens}},
                                        {300, 200, kNorm | kGated | kNarrowOut, {tokens}},
                                        {512, 256, kAccumulate | kNarrowIn, {tokens}}})) {
    for (const DType dtype : dtypes()) check(c, dtype);
  }
}

// Rows in whole tiles, which cards with bulk copies multiply by groups of warps. Blocks share the columns of narrow
// weights, and with many tokens a second kernel adds those up.
TEST_P(LinearOp, WholeTilesOfRows) {
  const bool thorough = !GetParam().device.starts_with("sim:") || environment("ANYWARP_TEST_FULL");
  if (!thorough && GetParam().label != "sim_sm_90") GTEST_SKIP() << "only in `make test-full`";
  check({144, 1100, kBias | kAccumulate, {5, 40}}, DType::kFloat16);
  check({520, 264, kNorm | kGated | kNarrowOut, {20}}, DType::kBFloat16);
  if (!thorough) return;
  check({9000, 328, kBias | kGated | kAccumulate, {70, 150}}, DType::kBFloat16);
  check({1040, 520, kBias | kNarrowIn | kNarrowOut, {300, 1100}}, DType::kBFloat16);
}

TEST_P(LinearOp, ARoutersWeightWithManyTokens) {
  if (GetParam().device.starts_with("sim:") && !environment("ANYWARP_TEST_FULL") && GetParam().label != "sim_gfx942")
    GTEST_SKIP() << "only in `make test-full`";
  check({30, 2052, kBias, {2, 70}}, DType::kFloat32);
}

TEST_P(LinearOp, ActivationsPastTheRangeOfFloat16) { check({40, 96, kAccumulate, {1, 5, 70}, 1e6F}, DType::kFloat16); }

TEST(Reference, Linear) {
  EXPECT_EQ(reference::linear({1, 2, 3, 4}, {1, 0, 1, 1, 0, -1}, 2, {10, 20, 30}), (Floats{11, 23, 28, 13, 27, 26}));
}

}  // namespace
}  // namespace anywarp::test
