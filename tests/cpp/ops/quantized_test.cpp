#include <algorithm>
#include <cmath>
#include <numeric>

#include "device/sim/simulator.h"
#include "ops/dispatch.h"
#include "ops/gemm/linear.h"
#include "ops/gemm/plan.h"
#include "ops/rows/copy.h"
#include "ops/rows/elementwise.h"
#include "ops/rows/embedding.h"
#include "support/devices.h"
#include "support/quantized.h"

namespace anywarp::test {
namespace {

constexpr QuantType kTypes[] = {quant::kQ4_K,
                                quant::kQ6_K,
                                quant::kQ8_0,
                                quant::kIq4Xs,
                                quant::fp8(128),
                                quant::kQ2_K,
                                quant::integers(4, 128, DType::kFloat16),
                                quant::kQ3_K,
                                quant::kQ5_K,
                                quant::kQ4_0,
                                quant::kQ4_1,
                                quant::kQ5_0,
                                quant::kQ5_1,
                                quant::kIq4Nl,
                                quant::kMxfp4,
                                quant::integers(8, 64, DType::kFloat32),
                                quant::kNvfp4,
                                quant::kIq2Xs,
                                quant::kIq3Xxs,
                                quant::kIq1M,
                                quant::kIq1S,
                                quant::kIq2Xxs,
                                quant::kIq2S,
                                quant::kIq3S,
                                quant::kQ2_0};

struct Weight {
  ops::Matrix matrix;
  Floats values;  // with their columns in x's order
};

class QuantizedOp : public OnEachDevice {
 protected:
  Weight make(const QuantType& type, DType dtype, int64_t rows, int64_t cols, bool gated = false,
              bool shuffled = false) {
    const QuantRows stored = random_rows(type, rows, cols);
    std::vector<int32_t> order(cols);
    std::iota(order.begin(), order.end(), 0);
    for (int i = 1; i < cols && shuffled; ++i) std::swap(order[i], order[random_int(0, i)]);
    const auto storage = std::make_shared<Storage>(device());
    Weight weight{{storage, dtype, rows, cols, gated,
                   ops::Matrix::Packing{type, shuffled ? to_device(device(), order) : Tensor()}},
                  Floats(rows * cols)};
    storage->allocate();
    write_rows(weight.matrix, stored);
    Floats values(rows * cols);
    dequantize(stored, values.data());
    for (int64_t i = 0; i < rows * cols; ++i) weight.values[i - i % cols + order[i % cols]] = values[i];
    return weight;
  }

  // With a norm and a bias if `fused`, and else accumulating.
  void check(const std::vector<Weight>& pieces, bool gated, bool fused, const std::vector<int64_t>& token_counts,
             Activation activation = Activation::kSilu) {
    ops::Stack stack{.gated = gated};
    Floats values;
    for (const Weight& piece : pieces) {
      stack.pieces.push_back(piece.matrix);
      values.insert(values.end(), piece.values.begin(), piece.values.end());
    }
    const ops::Matrix& first = stack.pieces[0];
    const int64_t cols = first.cols();
    const int64_t rows = std::ssize(values) / cols;
    const int64_t outputs = stack.outputs();
    const Floats gain = random_floats(cols, DType::kFloat32, 0.3F, 1);
    const Floats bias = fused ? random_floats(rows, DType::kFloat32, 0.2F) : Floats();
    ops::Fusion fusion{.accumulate = !fused, .activation = activation};
    if (fused) {
      fusion.norm = {to_device(device(), DType::kFloat32, {cols}, gain), 0.5F};
      fusion.bias = to_device(device(), DType::kFloat32, {rows}, bias);
    }
    for (const int64_t tokens : token_counts) {
      const DType in_dtype = fused ? DType::kFloat32 : ops::activation_dtype(device(), first.dtype());
      Floats x = random_floats(tokens * cols, in_dtype);
      for (float& value : x)
        value = first.quant().fp8_tokens ? std::clamp(std::round(4 * value), -7.0F, 7.0F) / 4 : value;  // exact in FP8
      const Floats before = random_floats(tokens * outputs, DType::kFloat32, 0.2F);
      Floats expected = reference::linear(fused ? reference::rms_norm(x, gain, 0.5F) : x, values, cols, bias);
      if (gated)
        expected = reference::glu(reference::copy(expected, 0, {tokens, outputs}, {rows, 1}),
                                  reference::copy(expected, outputs, {tokens, outputs}, {rows, 1}), activation);
      if (!fused) expected = reference::add(expected, before);
      const Tensor input = to_device(device(), in_dtype, {tokens, cols}, x);
      const Tensor out = fused ? poisoned(device(), DType::kFloat32, {tokens, outputs})
                               : to_device(device(), DType::kFloat32, {tokens, outputs}, before);
      run([&](Workspace& workspace) {
        if (method_ == nullptr) return ops::linear(workspace, out, input, stack, fusion);
        const ops::Product product{*ops::gpu_of(device()), out, first, fusion};
        method_->run(workspace, product, input, method_->default_plan(product));
      });
      // Within 1.6%. A gated row is the product of two, and is carried by a few of its elements.
      EXPECT_TRUE(agrees(floats_of(out), expected, gated ? tokens * outputs : outputs, DType::kBFloat16))
          << first.quant().name << ' ' << first.dtype() << ", " << tokens << " x " << cols << " -> " << outputs
          << (gated ? " gated" : "");
    }
  }

  // Each case costs a simulator compilations. So there, two types do for a profile, and the profiles take turns.
  std::vector<QuantType> types() {
    if (!GetParam().device.starts_with("sim:") ||
        (environment("ANYWARP_TEST_FULL") && GetParam().label == "sim_gfx928"))
      return {std::begin(kTypes), std::end(kTypes)};
    size_t turn = 0;
    for (const DeviceCase& other : device_cases()) {
      if (other.label == GetParam().label) break;
      turn += other.device.starts_with("sim:") ? 2 : 0;
    }
    std::vector chosen = {kTypes[turn % std::size(kTypes)], kTypes[(turn + 1) % std::size(kTypes)]};
    // The turns do not reach these kinds of codebook.
    if (GetParam().label == "sim_gfx928") chosen.push_back(quant::kIq1M);
    if (GetParam().label == "emulated_gfx942") chosen.push_back(quant::kIq3Xxs);
    return chosen;
  }

  bool simulated() { return GetParam().device.starts_with("sim:") && !environment("ANYWARP_TEST_FULL"); }

  const ops::Method* method_ = nullptr;  // for check(), in the place of the default
};
INSTANTIATE_TEST_SUITE_P(On, QuantizedOp, testing::ValuesIn(device_cases()),
                         [](const auto& which) { return which.param.label; });

TEST_P(QuantizedOp, LookUpsAreExact) {
  for (const QuantType& type : types()) {
    const int64_t cols = type.span == 256 ? 512 : 160;
    const Weight table = make(type, DType::kBFloat16, 37, cols);
    const Tensor ids = to_device(device(), {36, 0, ops::last_token_of(1), 17});
    const Tensor last_tokens = to_device(device(), {9, 5});
    const Tensor out = poisoned(device(), DType::kFloat32, {4, cols});
    run([&](Workspace& workspace) { ops::embedding(workspace, out, table.matrix, ids, last_tokens); });
    const Floats expected = reference::embedding(table.values, cols, std::vector{36, 0, 5, 17});
    // A float32 scale times a level is rounded, and a card may do that in one step with the subtraction.
    if (type.scale_dtype == DType::kFloat32 && type.offset != Offset::kNone) {
      EXPECT_TRUE(agrees(floats_of(out), expected, cols, DType::kFloat32));
    } else {
      EXPECT_EQ(floats_of(out), expected) << type.name;
    }
  }
}

TEST_P(QuantizedOp, EveryTypeOnEveryPath) {
  bool gated = false;
  for (const QuantType& type : types()) {
    gated = !gated;
    const DType dtype = gated ? DType::kBFloat16 : DType::kFloat16;
    const Weight weight = make(type, dtype, gated ? 602 : 75, type.span == 256 ? 768 : 736, gated);
    using Counts = std::vector<int64_t>;
    check({weight}, gated, gated,
          !simulated() ? Counts{1, 2, 7, 13, 19, 40, 70, 197}
          : gated      ? Counts{1, 19}
                       : Counts{1, 67});
  }
}

// Rows in whole tiles, which cards with bulk copies multiply by groups of warps. Where it can, a row ends inside a
// step.
TEST_P(QuantizedOp, WholeTilesOfRows) {
  const GpuDevice* gpu = ops::gpu_of(device());
  if (gpu == nullptr || !gpu->target().features.bulk_copy) GTEST_SKIP() << "needs a card with bulk copies";
  if (GetParam().label != "card" && GetParam().label != "sim_sm_90")
    GTEST_SKIP() << "the same as with the other BLAS setting";
  std::vector<QuantType> chosen = {quant::kQ6_K, quant::fp8(128), int8_token_type(4, 736)};
  if (!simulated()) {
    chosen.assign(std::begin(kTypes), std::end(kTypes));
    chosen.insert(chosen.end(), {int8_token_type(8, 736), int8_token_type(4, 736), quant::fp8(736)});
  }
  bool gated = false;
  for (const QuantType& type : chosen) {
    gated = !gated;
    const Weight weight =
        make(type, type == quant::kQ5_K ? DType::kFloat16 : DType::kBFloat16, 272, type.span == 256 ? 768 : 736, gated);
    check({weight}, gated, gated, {gated ? 19 : 35});
  }
  if (!simulated())
    check({make(quant::kQ4_K, DType::kBFloat16, 208, 512), make(quant::kQ6_K, DType::kBFloat16, 48, 512)}, false, true,
          {2, 3, 7, 300});
}

// Each vendor's unit shares a tile out in its own way, and on most of them only the tuner reaches this kernel.
TEST_P(QuantizedOp, AFewTokensOnInt8Units) {
  const GpuDevice* gpu = ops::gpu_of(device());
  if (gpu == nullptr || !gpu->target().features.matrix_int8) GTEST_SKIP() << "needs int8 matrix units";
  method_ = &ops::kUnitMatvec;
  bool gated = false;
  for (const QuantType& type : simulated() ? std::vector{quant::kQ6_K} : types()) {
    if (type.levels == Levels::kFp8) continue;
    gated = !gated;
    check({make(type, DType::kFloat16, gated ? 602 : 75, type.span == 256 ? 768 : 736, gated)}, gated, gated,
          simulated() || gated ? std::vector<int64_t>{5, 13} : std::vector<int64_t>{2, 3});
  }
  if (!simulated()) check({make(quant::kQ4_K, DType::kFloat16, 9000, 4864)}, false, false, {4, 8});
}

// With a scale for every 128 columns, and with one for a row that ends inside a step.
TEST_P(QuantizedOp, Fp8TimesFp8Tokens) {
  const GpuDevice* gpu = ops::gpu_of(device());
  if (gpu == nullptr || !gpu->target().features.matrix_fp8) GTEST_SKIP() << "needs a card with FP8 matrix units";
  if (GetParam().label != "card" && GetParam().label != "sim_sm_90")
    GTEST_SKIP() << "the same as with the other BLAS setting";
  for (QuantType type : simulated() ? std::vector{quant::fp8(128)} : std::vector{quant::fp8(128), quant::fp8(736)}) {
    type.fp8_tokens = true;
    check({make(type, DType::kBFloat16, 144, 736)}, false, false,
          simulated() ? std::vector<int64_t>{70} : std::vector<int64_t>{70, 150, 300});
  }
}

// With one scale for a row, cards that have int8 matrix units use them.
TEST_P(QuantizedOp, IntegersTimesInt8Tokens) {
  const std::string& label = GetParam().label;
  const GpuDevice* gpu = ops::gpu_of(device());
  if (simulated() && (!gpu->target().features.matrix_int8 || label == "sim_sm_90"))
    GTEST_SKIP() << "only in `make test-full`";
  const std::vector<int> all = {8, 4};
  for (const int bits : simulated() && label != "sim_sm_90_with_blas" ? std::vector{own_share(all)[0]} : all) {
    const bool gated = bits == 8;
    const Weight weight =
        make(int8_token_type(bits, 736), gated ? DType::kBFloat16 : DType::kFloat16, gated ? 602 : 75, 736, gated);
    check({weight}, gated, gated,
          simulated() ? std::vector<int64_t>{gated ? 19 : 67} : std::vector<int64_t>{1, 5, 19, 67, 300});
  }
}

// What Gemma adds: GELU as the gate, in one matrix and in two, and a scale on the embedding.
TEST_P(QuantizedOp, GeluAndScaledLookUps) {
  if (simulated() && GetParam().label != "sim_sm_90") GTEST_SKIP() << "only in `make test-full`";
  check({make(quant::kQ8_0, DType::kBFloat16, 602, 256, true)}, true, true, {1, 19, 131}, Activation::kGeluTanh);
  const Weight table = make(quant::kQ8_0, DType::kBFloat16, 301, 256);
  check({table, make(quant::kQ4_0, DType::kBFloat16, 301, 256)}, true, true, {1}, Activation::kGeluTanh);

  const Tensor ids = to_device(device(), {36, 0});
  const Tensor out = poisoned(device(), DType::kFloat32, {2, 256});
  run([&](Workspace& workspace) { ops::embedding(workspace, out, table.matrix, ids, {}, 33.9F); });
  Floats expected = reference::embedding(table.values, 256, std::vector{36, 0});
  for (float& value : expected) value *= 33.9F;
  EXPECT_TRUE(agrees(floats_of(out), expected, 256, DType::kFloat32));
}

TEST_P(QuantizedOp, LongRowsAndManyRows) {
  if (simulated() && GetParam().label != "sim_gfx906" && GetParam().label != "sim_sm_90")
    GTEST_SKIP() << "only in `make test-full`";
  check({make(quant::kQ4_K, DType::kBFloat16, 70, 18944)}, false, false, {1, 3, 11});
  check({make(quant::kQ6_K, DType::kBFloat16, simulated() ? 4100 : 70001, 256)}, false, true, {1, 6});
  if (simulated()) return;
  check({make(quant::fp8(128), DType::kFloat32, 40, 40032)}, false, false, {1, 3});  // more than shared memory may hold
  check({make(quant::kQ4_0, DType::kFloat32, 9000, 2080, true)}, true, true, {1, 5});
}

// With early launch, a product starts while the kernel that unpacks its weight still runs. The simulator never overlaps
// kernels, and a card does so harmfully only now and then, so this looks at what is asked for.
TEST(EarlyLaunch, OnlyAWeightThatWasJustUnpackedIsWaitedFor) {
  const ScopedVariable disabled("ANYWARP_DISABLE", "blas,matrix,int8_dot");
  for (const bool quantized : {false, true}) {
    const std::unique_ptr<GpuDevice> gpu = sim::open_simulator("sm_90", 1);
    Workspace workspace(*gpu);
    std::optional<ops::Matrix::Packing> packing;
    if (quantized) packing = {quant::kQ4_0, {}};
    const ops::Matrix weight(std::make_shared<Storage>(*gpu), DType::kBFloat16, 64, 64, false, packing);
    gpu->dry_run([&] {
      ops::linear(workspace, workspace.take(DType::kFloat32, {200, 64}), workspace.take(DType::kBFloat16, {200, 64}),
                  weight);
    });
    const Kernel product = gpu->noted_kernels()[0];
    ASSERT_EQ(product.entry(), "matmul");
    EXPECT_EQ(product.summary().find("kFreshWeight") != std::string::npos, quantized);
  }
}

TEST_P(QuantizedOp, MixedTypesAndOrdersInOneProduct) {
  if (simulated() && GetParam().label != "sim_sm_90_with_blas") GTEST_SKIP() << "only in `make test-full`";
  constexpr DType kType = DType::kBFloat16;
  const QuantType gptq = quant::integers(4, 32, DType::kFloat16);
  check({make(gptq, kType, 202, 256, false, true), make(quant::kQ6_K, kType, 202, 256)}, false, true, {1, 3, 131});
  check({make(quant::kQ4_K, kType, 203, 512), make(quant::kQ6_K, kType, 70, 512)}, false, true, {21});
  check({make(gptq, kType, 202, 256, false, true), make(quant::kQ6_K, kType, 202, 256)}, true, true, {1, 131});
}

TEST_P(QuantizedOp, WhatIsNotFiniteStaysSo) {
  if (simulated() && GetParam().label != "sim_gfx906") GTEST_SKIP() << "only in `make test-full`";
  const Weight weight = make(quant::kQ8_0, DType::kBFloat16, 20, 64);
  for (const float value : {NAN, INFINITY}) {
    Floats x = random_floats(64);
    x[50] = value;
    const Tensor input = to_device(device(), DType::kFloat32, {1, 64}, x);
    const Tensor out = to_device(device(), DType::kFloat32, {1, 20}, Floats(20));
    run([&](Workspace& workspace) { ops::linear(workspace, out, input, weight.matrix); });
    EXPECT_TRUE(std::ranges::none_of(floats_of(out), [](float result) { return std::isfinite(result); }));
  }
}

}  // namespace
}  // namespace anywarp::test
