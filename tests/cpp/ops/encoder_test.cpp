#include <cmath>
#include <numeric>

#include "core/system.h"
#include "ops/attention/encoder_attention.h"
#include "ops/attention/rope.h"
#include "ops/rows/gelu.h"
#include "ops/rows/layer_norm.h"
#include "ops/rows/mean_rows.h"
#include "support/devices.h"

namespace anywarp::test {
namespace {

AW_TEST_ON_EACH_DEVICE(EncoderOps);

// On a simulator each case costs a compilation. So each profile of the covering set takes one, chosen by its name.
template <class Case>
std::vector<Case> cases_for(const DeviceCase& which, const std::vector<Case>& cases) {
  if (!which.device.starts_with("sim:") || environment("ANYWARP_TEST_FULL")) return cases;
  return {cases[std::accumulate(which.label.begin(), which.label.end(), size_t{0}) % cases.size()]};
}

// Kernels that use no matrix unit differ only by the size of a warp.
std::vector<DeviceCase> one_of_each_warp_size() {
  std::vector<DeviceCase> cases = device_cases();
  if (environment("ANYWARP_TEST_FULL")) return cases;
  std::erase_if(cases, [](const DeviceCase& which) {
    return which.device.starts_with("sim:") && which.label != "sim_sm_90" && !which.label.ends_with("gfx906");
  });
  return cases;
}

using EncoderRows = OnEachDevice;
INSTANTIATE_TEST_SUITE_P(On, EncoderRows, testing::ValuesIn(one_of_each_warp_size()),
                         [](const auto& which) { return which.param.label; });

Tensor optional_floats(Device& device, const Shape& shape, const Floats& values) {
  return values.empty() ? Tensor() : to_device(device, DType::kFloat32, shape, values);
}

TEST_P(EncoderOps, AttentionStaysWithinEachSequence) {
  struct Case {
    int head_dim;
    DType dtype;
    bool biased;
    bool rotated;
  };
  const std::vector<Case> cases = {{64, DType::kFloat16, true, false},
                                   {72, DType::kBFloat16, true, true},
                                   {32, DType::kBFloat16, false, false},
                                   {72, DType::kFloat16, true, false},
                                   {26, DType::kFloat32, true, false}};
  std::vector<int32_t> starts = {0, 1, 1, 34, 165, 229};
  if (!GetParam().device.starts_with("sim:")) starts.push_back(800);  // several blocks of the CPU's queries and keys
  const int64_t tokens = starts.back();
  for (const Case& given : cases_for(GetParam(), cases)) {
    const ops::EncoderHeads heads{.heads = 2, .head_dim = given.head_dim, .dtype = given.dtype};
    const int64_t width = heads.width();
    const Floats qkv = random_floats(tokens * 3 * width, given.dtype);
    const Floats bias = random_floats(given.biased ? 3 * width : 0, DType::kFloat32, 0.5F);
    std::vector<int32_t> positions(given.rotated ? tokens : 0);
    std::iota(positions.begin(), positions.end(), 0);
    const Floats angles = reference::rotary_angles(positions, random_floats(given.head_dim / 2), 1);
    const ops::EncoderInputs inputs{to_device(device(), given.dtype, {tokens, 3 * width}, qkv),
                                    optional_floats(device(), {3 * width}, bias),
                                    optional_floats(device(), {tokens, given.head_dim}, angles)};
    const ops::FlatBatch batch{starts, to_device(device(), starts)};
    const Tensor out = poisoned(device(), ops::encoder_dtype(device(), given.dtype), {tokens, width});
    run([&](Workspace& workspace) { ops::encoder_attention(workspace, out, inputs, heads, batch); });
    EXPECT_TRUE(
        agrees(floats_of(out), reference::encoder_attention(qkv, bias, angles, heads, starts), width, given.dtype))
        << given.head_dim << ' ' << given.dtype;
  }
}

TEST_P(EncoderRows, LayerNormOfRowsFarFromZero) {
  struct Case {
    int64_t cols;
    DType dtype;
    std::optional<ops::Residual> keep;
  };
  const std::vector<Case> cases = {{1153, DType::kBFloat16, ops::Residual::kSum},
                                   {384, DType::kFloat16, ops::Residual::kNormalized},
                                   {2310, DType::kFloat32, {}}};
  for (const Case& given : cases_for(GetParam(), cases)) {
    const Shape shape{5, given.cols};
    const Floats x = random_floats(shape.count(), given.dtype, 1, 30);
    const Floats before = random_floats(shape.count());
    const Floats gain = random_floats(given.cols);
    const Floats bias = random_floats(given.keep ? given.cols : 0);
    const Tensor rows = to_device(device(), given.dtype, shape, x);
    const Tensor residual = optional_floats(device(), shape, before);
    const ops::LayerNorm norm{optional_floats(device(), {given.cols}, gain),
                              optional_floats(device(), {given.cols}, bias), 1e-2F};
    run([&](Workspace& workspace) {
      if (!given.keep) return ops::layer_norm(workspace, rows, rows, norm);
      ops::add_layer_norm(workspace, rows, residual, {rows, norm.gain}, norm, *given.keep);
    });
    Floats sums = x;
    for (size_t i = 0; given.keep && i < x.size(); ++i) sums[i] += before[i] + gain[i % given.cols];
    const Floats expected = reference::layer_norm(sums, gain, bias, norm.eps);
    EXPECT_TRUE(agrees(floats_of(rows), expected, given.cols, given.dtype)) << given.cols;
    if (!given.keep) continue;
    EXPECT_TRUE(
        agrees(floats_of(residual), given.keep == ops::Residual::kSum ? sums : expected, given.cols, DType::kFloat32));
  }
}

// The two forms differ by up to 5e-4, so each element is checked.
TEST_P(EncoderRows, GeluOverTheWholeRange) {
  Floats x = {-1e30F, -1e6F, -88, 100, 1e6F, 1e30F, NAN};
  while (x.size() < 1400) x.push_back(static_cast<float>(x.size()) / 100 - 7);
  const Floats bias = random_floats(100, DType::kFloat32, 0.01F);
  const Tensor shift = optional_floats(device(), {100}, bias);
  for (const ops::Gelu form : {ops::Gelu::kExact, ops::Gelu::kTanh}) {
    const Tensor rows = optional_floats(device(), {14, 100}, x);
    run([&](Workspace& workspace) { ops::gelu(workspace, rows, rows, shift, form); });
    const Floats actual = floats_of(rows);
    const Floats expected = reference::gelu(x, bias, form);
    for (size_t i = 0; i < x.size(); ++i) {
      if (std::isnan(x[i])) {
        ASSERT_TRUE(std::isnan(actual[i]));
        continue;
      }
      ASSERT_NEAR(actual[i], expected[i], 1e-6 * (1 + std::abs(expected[i]))) << x[i];
    }
  }
}

TEST_P(EncoderRows, MeanOfRanges) {
  const std::vector<int32_t> ranges = {0, 1, 3, 40, 2, 5};
  const Floats x = random_floats(int64_t{40} * 70);
  const Tensor rows = optional_floats(device(), {40, 70}, x);
  const Tensor on_device = to_device(device(), ranges).reshape({3, 2});
  const Tensor out = poisoned(device(), DType::kFloat32, {3, 70});
  run([&](Workspace&) { ops::mean_rows(out, rows, on_device); });
  EXPECT_TRUE(agrees(floats_of(out), reference::mean_rows(x, 70, ranges), 70, DType::kFloat32));
}

}  // namespace
}  // namespace anywarp::test
