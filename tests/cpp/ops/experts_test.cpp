#include "ops/moe/experts.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "device/cpu/cpu_device.h"
#include "ops/gemm/linear.h"
#include "ops/moe/expert_stream.h"
#include "ops/rows/copy.h"
#include "ops/rows/elementwise.h"
#include "support/devices.h"
#include "support/quantized.h"

namespace anywarp::test {
namespace {

Floats row_of(const Floats& values, int64_t row, int64_t cols) {
  return {values.begin() + row * cols, values.begin() + (row + 1) * cols};
}

class ExpertsOp : public OnEachDevice {
 protected:
  static constexpr int kExperts = 7;
  static constexpr int kHeld = 5;  // the others are elsewhere
  static constexpr int kChosen = 3;

  struct Set {
    ops::Matrix matrix;
    Floats values;
  };

  static Set make(Device& device, const std::optional<QuantType>& type, DType dtype, int64_t rows, int64_t cols,
                  bool gated) {
    if (!type) {
      const Floats values = random_floats(kHeld * rows * cols, dtype, 1 / std::sqrt(static_cast<float>(cols)));
      return {matrix_on(device, dtype, cols, values, gated, kHeld), values};
    }
    const auto storage = std::make_shared<Storage>(device);
    Set set{{storage, dtype, rows, cols, gated, ops::Matrix::Packing{*type, {}}, kHeld}, Floats(kHeld * rows * cols)};
    storage->allocate();
    for (int64_t member = 0; member < kHeld; ++member) {
      const QuantRows stored = random_rows(*type, rows, cols);
      write_rows(set.matrix.members(member, 1), stored);
      dequantize(stored, &set.values[member * rows * cols]);
    }
    return set;
  }

  // Nearly every token takes expert 0, and none takes expert 3.
  void check(const std::optional<QuantType>& type, DType dtype, int64_t hidden, int64_t width,
             const std::vector<int64_t>& token_counts, Activation activation = {}, bool biased = false) {
    const Set gate_up = make(device(), type, dtype, 2 * width, hidden, true);
    const Set down = make(device(), type, dtype, hidden, width, false);
    const Floats first_bias = biased ? random_floats(2 * width * kHeld) : Floats(2 * width * kHeld);
    const Floats second_bias = biased ? random_floats(hidden * kHeld) : Floats(hidden * kHeld);
    ops::Experts held{.slices = {{gate_up.matrix, down.matrix}}, .activation = activation};
    if (biased)
      held.biases = {to_device(device(), DType::kFloat32, {kHeld, 2 * width}, first_bias),
                     to_device(device(), DType::kFloat32, {kHeld, hidden}, second_bias)};
    for (const int64_t tokens : token_counts) {
      const Floats x = random_floats(tokens * hidden);
      const Floats before = random_floats(tokens * hidden, DType::kFloat32, 0.1F);
      const Floats weights = random_floats(tokens * kChosen, DType::kFloat32, 0.1F, 0.5F);
      std::vector<int32_t> ids;
      for (int64_t token = 0; token < tokens; ++token)
        ids.insert(ids.end(), {token % 50 == 9 ? 5 : 0, random_int(0, 1) * 2 + 4, random_int(1, 2)});
      Floats expected = before;
      for (int64_t pair = 0; pair < std::ssize(ids); ++pair) {
        if (ids[pair] >= kHeld) continue;
        const Floats both =
            reference::linear(row_of(x, pair / kChosen, hidden), row_of(gate_up.values, ids[pair], 2 * width * hidden),
                              hidden, row_of(first_bias, ids[pair], 2 * width));
        const Floats result = reference::linear(
            reference::glu(row_of(both, 0, width), row_of(both, 1, width), activation),
            row_of(down.values, ids[pair], hidden * width), width, row_of(second_bias, ids[pair], hidden));
        for (int64_t col = 0; col < hidden; ++col)
          expected[pair / kChosen * hidden + col] += weights[pair] * result[col];
      }
      const Tensor input = to_device(device(), DType::kFloat32, {tokens, hidden}, x);
      const Tensor out = to_device(device(), DType::kFloat32, {tokens, hidden}, before);
      const ops::Routes routes{to_device(device(), ids).reshape({tokens, kChosen}),
                               to_device(device(), DType::kFloat32, {tokens, kChosen}, weights)};
      run([&](Workspace& workspace) { ops::experts(workspace, out, input, routes, held, kExperts); });
      // Quantised, activations are rounded twice.
      Floats got = floats_of(out);
      for (size_t i = 0; i < got.size() && type; ++i) got[i] = (got[i] + expected[i]) / 2;
      EXPECT_TRUE(agrees(got, expected, hidden, type ? DType::kBFloat16 : dtype))
          << (type ? type->name : "dense") << ' ' << dtype << ", " << tokens << " tokens";
    }
  }

  // Two layers' worth, so that the ring of buffers comes round. Each is a gated set in two slices.
  void check_stream(const std::optional<QuantType>& type, DType dtype, int64_t cols) {
    constexpr int64_t kOutputs[] = {32, 21};
    constexpr int kSets = 4;
    CpuDevice host(1);
    std::vector<ops::Experts> layers(kSets);
    std::vector<Floats> expected(kSets);
    for (int i = 0; i < kSets; ++i) {
      const int parts = 1 + i % 2;
      std::vector<Set> slices;
      for (const int64_t outputs : kOutputs) {
        slices.push_back(make(host, type, dtype, parts * outputs, cols, parts == 2));
        layers[i].slices.push_back({slices.back().matrix, slices.back().matrix});
      }
      for (int64_t part = 0; part < int64_t{kHeld} * parts; ++part) {
        for (const Set& slice : slices) {
          const Floats rows = row_of(slice.values, part, slice.matrix.outputs() * cols);
          expected[i].insert(expected[i].end(), rows.begin(), rows.end());
        }
      }
    }
    ops::ExpertStream stream(device());
    int seen = 0;
    run([&](Workspace& workspace) {
      if (!device().in_dry_run()) stream.allocate();
      stream.begin_step();
      for (const ops::Experts& layer : layers) {
        stream.for_each_wave(workspace, layer, &ops::Experts::Slice::down, [&](const ops::Matrix& unpacked, int64_t) {
          if (device().in_dry_run()) return;
          const int64_t rows = unpacked.tensor().size(0);
          const Floats got = reference::copy(floats_of(unpacked.tensor()), 0, {rows, cols}, {unpacked.stride(), 1});
          EXPECT_TRUE(agrees(got, rounded(expected[seen++], dtype), cols,
                             DType::kFloat32 == dtype || !type ? DType::kFloat32 : dtype))
              << (type ? type->name : "dense") << ' ' << dtype;
        });
      }
    });
    EXPECT_EQ(seen, kSets);
  }

  // Compiling is what a simulator costs, so the covering set has one with matrix units and one without.
  bool covers() const {
    const std::string& device = GetParam().device;
    return !device.starts_with("sim:") || environment("ANYWARP_TEST_FULL") || device == "sim:gfx928" ||
           device == "sim:mp_22";
  }
};
INSTANTIATE_TEST_SUITE_P(On, ExpertsOp, testing::ValuesIn(device_cases()),
                         [](const auto& which) { return which.param.label; });

// The counts take each way: by pairs, in short segments and in long ones.
TEST_P(ExpertsOp, DenseAtAwkwardSizes) {
  if (!covers()) GTEST_SKIP() << "only in `make test-full`";
  const bool simulated = GetParam().device.starts_with("sim:");
  for (const DType dtype : simulated ? std::vector{DType::kFloat16} : dtypes())
    check({}, dtype, 75, 37, {1, 3, 40, 210});
}

TEST_P(ExpertsOp, Quantized) {
  if (!covers()) GTEST_SKIP() << "only in `make test-full`";
  check(quant::kQ5_1, DType::kBFloat16, 160, 96, {2, 40, 135});
  if (GetParam().device.starts_with("sim:")) return;
  for (const QuantType& type : {quant::kQ4_K, quant::kQ6_K, quant::fp8(128), quant::kMxfp4, quant::kNvfp4,
                                quant::kIq2Xs, quant::kIq3Xxs, quant::integers(4, 128, DType::kFloat16)})
    check(type, DType::kFloat16, 256, 256, {1, 9});
}

// On the simulator, whole models cover one profile.
TEST_P(ExpertsOp, BiasesAndClampedGates) {
  if (GetParam().device.starts_with("sim:") && !environment("ANYWARP_TEST_FULL"))
    GTEST_SKIP() << "only in `make test-full`";
  check({}, DType::kFloat16, 75, 37, {1, 3, 40, 210}, {Activation::kSilu, 0.8F}, true);
  check(quant::kMxfp4, DType::kBFloat16, 160, 96, {2, 40, 135}, {Activation::kShiftedSwiglu, 1.5F}, true);
}

TEST_P(ExpertsOp, ACardUnpacksWhatTheHostStreamsToIt) {
  if (!device().is_gpu()) GTEST_SKIP() << "nothing is streamed to the CPU";
  if (!covers()) GTEST_SKIP() << "only in `make test-full`";
  for (const DType dtype : dtypes()) check_stream({}, dtype, 301);
  check_stream(quant::kQ4_K, DType::kBFloat16, 512);
  if (GetParam().label == "sim_gfx928") check_stream(quant::kIq3S, DType::kBFloat16, 512);
  if (GetParam().device.starts_with("sim:") && (GetParam().device != "sim:gfx928" || !environment("ANYWARP_TEST_FULL")))
    return;
  for (const QuantType& type :
       {quant::kQ2_K, quant::kQ3_K, quant::kQ5_K, quant::kQ6_K, quant::kIq4Xs, quant::kIq1S, quant::kIq1M,
        quant::kIq2Xxs, quant::kIq2Xs, quant::kIq2S, quant::kIq3Xxs, quant::kIq3S})
    check_stream(type, DType::kFloat32, 512);
  for (const QuantType& type : {quant::kQ8_0, quant::kQ4_0, quant::kQ4_1, quant::kQ5_0, quant::kQ5_1, quant::kIq4Nl,
                                quant::kMxfp4, quant::kNvfp4, quant::kQ2_0, quant::fp8(128),
                                quant::integers(4, 128, DType::kFloat32), quant::integers(8, 64, DType::kBFloat16)})
    check_stream(type, DType::kFloat32, 352);
}

TEST_P(ExpertsOp, RoutesAreThoseOfTheReferenceAndValidEvenForNan) {
  constexpr int64_t kTokens = 20;
  const std::vector<Routing> routings = {
      {.experts = 384, .chosen = 8, .groups = 8, .chosen_groups = 3, .sigmoid = true, .normalize = true, .scale = 2.5F},
      {.experts = 30, .chosen = 4, .groups = 5, .chosen_groups = 2, .scale = 16}};
  for (const Routing& routing : routings) {
    Floats logits = random_floats(kTokens * routing.experts, DType::kFloat32, 1.5F);
    std::fill_n(logits.end() - routing.experts, routing.experts, NAN);
    const Floats bias = routing.sigmoid ? random_floats(routing.experts, DType::kFloat32, 0.2F) : Floats();
    const Tensor input = to_device(device(), DType::kFloat32, {kTokens, routing.experts}, logits);
    const Tensor on_device = bias.empty() ? Tensor() : to_device(device(), DType::kFloat32, {routing.experts}, bias);
    std::vector<int32_t> ids;
    Floats weights;
    run([&](Workspace& workspace) {
      const Workspace::Scope scope(workspace);
      const ops::Routes routes = ops::route(workspace, input, on_device, routing);
      if (device().in_dry_run()) return;
      ids = ints_of(routes.ids);
      weights = floats_of(routes.weights);
    });
    for (int64_t token = 0; token + 1 < kTokens; ++token) {
      const auto [chosen, shares] = reference::route(row_of(logits, token, routing.experts), bias, routing);
      EXPECT_TRUE(std::equal(chosen.begin(), chosen.end(), ids.begin() + token * routing.chosen)) << token;
      EXPECT_TRUE(agrees(row_of(weights, token, routing.chosen), shares, routing.chosen, DType::kFloat32));
    }
    const std::set last(ids.end() - routing.chosen, ids.end());
    EXPECT_TRUE(std::ssize(last) == routing.chosen && *last.begin() >= 0 && *last.rbegin() < routing.experts);
    EXPECT_TRUE(std::isnan(weights.back()));
  }
}

}  // namespace
}  // namespace anywarp::test
