#include "ops/attention/delta_rule.h"

#include <cmath>

#include "core/math.h"
#include "core/system.h"
#include "support/devices.h"

namespace anywarp::test {
namespace {

// Tokens that go on from the state in one row, and leave theirs in another or the same.
struct Stretch {
  int tokens;
  StateRows rows;
  bool starts = false;
};

class DeltaRuleOp : public OnEachDevice {
 protected:
  // The states start as NaN. Some heads forget within a token, and others hardly at all.
  void check(const DeltaHeads& heads, DType dtype, const std::vector<std::vector<Stretch>>& steps) {
    constexpr int kRows = 20;
    reference::DeltaWeights plain{.taps = random_floats(heads.taps * heads.channels(), DType::kFloat32, 0.6F),
                                  .step_bias = random_floats(heads.value_heads),
                                  .gain = random_floats(heads.value_dim, DType::kFloat32, 0.3F, 1),
                                  .eps = 1e-3F};
    for (int head = 0; head < heads.value_heads; ++head)
      plain.log_rates.push_back(static_cast<float>(head % 3 * 4 - 6));
    const auto upload = [&](const Shape& shape, const Floats& values) {
      return to_device(device(), DType::kFloat32, shape, values);
    };
    const ops::DeltaWeights weights{upload({heads.taps, heads.channels()}, plain.taps),
                                    upload({heads.value_heads}, plain.log_rates),
                                    upload({heads.value_heads}, plain.step_bias),
                                    {upload({heads.value_dim}, plain.gain), plain.eps}};
    const Tensor states = poisoned(device(), DType::kFloat32, {kRows, heads.state_floats()});
    ops::BatchBuffer buffer(device());
    buffer.allocate(1 << 16);
    std::vector<Floats> inputs_of_row(kRows);

    for (const std::vector<Stretch>& step : steps) {
      std::vector<ops::BatchItem> items;
      Floats x;
      Floats expected;
      for (const Stretch& stretch : step) {
        Floats inputs = stretch.starts ? Floats() : inputs_of_row[stretch.rows.from];
        const auto cached = static_cast<int>(std::ssize(inputs) / heads.row_width());
        items.push_back({.tokens = std::vector<int32_t>(stretch.tokens),
                         .cached = cached,
                         .pages = std::vector<int32_t>(ceil_div(cached + stretch.tokens, kPageTokens)),
                         .state = stretch.rows});
        const Floats more = random_floats(stretch.tokens * heads.row_width());
        for (Floats* list : {&inputs, &x}) list->insert(list->end(), more.begin(), more.end());
        const Floats all = reference::delta_rule(inputs, plain, heads);
        expected.insert(expected.end(), all.begin() + cached * heads.value_width(), all.end());
        inputs_of_row[stretch.rows.to] = inputs;
      }
      const ops::Batch batch = buffer.upload(items);
      const Tensor rows = upload({batch.tokens, heads.row_width()}, x);
      const Tensor out =
          poisoned(device(), device().is_gpu() ? dtype : DType::kFloat32, {batch.tokens, heads.value_width()});
      run([&](Workspace& workspace) { ops::delta_rule(workspace, out, rows, weights, heads, dtype, states, batch); });
      // The step as a whole: a token whose query is all but orthogonal to the keys has a row of nearly zero, and any
      // rounding is large beside that. One wrong row among these hundred would still be six times the widest bound.
      EXPECT_TRUE(agrees(floats_of(out), expected, std::ssize(expected), out.dtype()))
          << heads.key_dim << " x " << heads.value_dim << ' ' << dtype << ", step " << &step - steps.data();
    }
  }

  // On a simulator every size costs four compilations.
  bool is_thorough() const { return !GetParam().device.starts_with("sim") || environment("ANYWARP_TEST_FULL"); }
};
INSTANTIATE_TEST_SUITE_P(On, DeltaRuleOp, testing::ValuesIn(device_cases()),
                         [](const auto& which) { return which.param.label; });

TEST_P(DeltaRuleOp, StatesGoOnInPlaceAndFromSnapshots) {
  std::vector<Stretch> crowd(19);  // more prompts than one launch takes
  for (int row = 0; row < 19; ++row) crowd[row] = {2 + row % 3, {row, row}, row > 5};
  const std::vector<std::vector<Stretch>> steps = {
      {{1, {0, 0}, true}, {2, {1, 1}, true}, {64, {2, 3}, true}},  // shorter than the convolution, and whole chunks
      {{1, {0, 4}}, {1, {1, 1}}, {1, {3, 2}}, {2, {3, 5}}},        // two go on from one snapshot
      {{1, {2, 2}}, {71, {4, 0}}, {1, {5, 5}}, {33, {3, 3}}},      // a single token that does not lead
      {{1, {0, 0}}, {1, {3, 3}}, {1, {5, 5}}, {1, {1, 1}, true}},  // a row is used afresh
      crowd};
  std::vector<DeltaHeads> sizes = {{.key_heads = 2, .value_heads = 4, .key_dim = 32, .value_dim = 48, .taps = 4}};
  if (is_thorough())
    sizes.insert(sizes.end(),
                 {{2, 6, 16, 32, 2, /*tiled=*/true}, {1, 2, 128, 128, 4}, {1, 1, 48, 16, 1}, {1, 1, 256, 16, 8}});
  for (const DeltaHeads& heads : sizes) {
    for (const DType dtype : device().is_gpu() ? dtypes() : std::vector{DType::kFloat32}) check(heads, dtype, steps);
  }
}

TEST(Reference, DeltaRule) {
  // One key, written at half strength, and then again after the memory has halved. Large inputs pass silu unchanged.
  const DeltaHeads heads{.key_heads = 1, .value_heads = 1, .key_dim = 1, .value_dim = 2, .taps = 1};
  const Floats x = {30, 30, 40, 0, 20, 20, 0, 0, /**/ 30, 30, 0, 40, 20, 20, 0, 0};
  const Floats out = reference::delta_rule(x, {Floats(4, 1), {0}, {0}, {1, 1}}, heads);
  const float scale = 20 / std::sqrt((5 * 5 + 20 * 20) / 2.0F);  // the memory was (20, 0), and is now (5, 20)
  EXPECT_TRUE(agrees(out, {20 * std::sqrt(2.0F), 0, 5 * scale, 20 * scale}, 2, DType::kFloat32));
}

}  // namespace
}  // namespace anywarp::test
