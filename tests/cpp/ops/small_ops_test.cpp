#include <algorithm>
#include <cmath>

#include "ops/attention/rope.h"
#include "ops/dispatch.h"
#include "ops/rows/copy.h"
#include "ops/rows/elementwise.h"
#include "ops/rows/embedding.h"
#include "ops/rows/rms_norm.h"
#include "ops/sampling/argmax.h"
#include "support/devices.h"

namespace anywarp::test {
namespace {

AW_TEST_ON_EACH_DEVICE(SmallOps);

TEST_P(SmallOps, AddAndSwiglu) {
  for (const int64_t count : {1, 1003, 40000}) {
    for (const DType dtype : dtypes()) {
      const Floats a = random_floats(count, dtype, 4);
      const Floats b = random_floats(count, dtype);
      const Tensor left = to_device(device(), dtype, {count}, a);
      const Tensor right = to_device(device(), dtype, {count}, b);
      const Tensor sum = poisoned(device(), dtype, {count});
      run([&](Workspace& workspace) {
        ops::add(workspace, sum, left, right);
        ops::swiglu(workspace, left, left, right);
      });
      EXPECT_TRUE(agrees(floats_of(sum), reference::add(a, b), count, dtype)) << count << ' ' << dtype;
      EXPECT_TRUE(agrees(floats_of(left), reference::glu(a, b), count, dtype)) << count << ' ' << dtype;
    }
  }
}

TEST_P(SmallOps, SwigluOfHugeGatesIsFinite) {
  const Tensor gate = to_device(device(), DType::kFloat32, {4}, {-1e6F, -88, 100, 1e6F});
  const Tensor up = to_device(device(), DType::kFloat32, {4}, {2, 2, 2, 2});
  run([&](Workspace& workspace) { ops::swiglu(workspace, gate, gate, up); });
  EXPECT_TRUE(agrees(floats_of(gate), {0, 0, 200, 2e6F}, 4, DType::kFloat32));
}

TEST_P(SmallOps, GeluGatesOverTheWholeRange) {
  Floats gates = random_floats(200, DType::kFloat32, 2);
  gates.insert(gates.end(), {-1e30F, -1e6F, -88, 0, 100, 1e6F, 1e30F, 1});
  const Floats ups = random_floats(std::ssize(gates));
  const Tensor gate = to_device(device(), DType::kFloat32, {std::ssize(gates)}, gates);
  const Tensor up = to_device(device(), DType::kFloat32, gate.shape(), ups);
  run([&](Workspace& workspace) { ops::glu(workspace, gate, gate, up, Activation::kGeluTanh); });
  EXPECT_TRUE(agrees(floats_of(gate), reference::glu(gates, ups, Activation::kGeluTanh), 8, DType::kFloat32));
}

TEST_P(SmallOps, ClampedGatesKeepANan) {
  if (GetParam().device.starts_with("sim:") && GetParam().label != "sim_gfx928") GTEST_SKIP() << "one profile will do";
  const Tensor gate = to_device(device(), DType::kFloat32, {5}, {9, -1, 1, NAN, 1});
  const Tensor up = to_device(device(), DType::kFloat32, {5}, {0.5F, 9, -9, 1, NAN});
  const Activation activation{Activation::kShiftedSwiglu, 2};
  run([&](Workspace& workspace) { ops::glu(workspace, gate, gate, up, activation); });
  Floats got = floats_of(gate);
  EXPECT_TRUE(std::isnan(got[3]) && std::isnan(got[4]));
  got.resize(3);
  const Floats expected = {2.903488F, -0.462613F, -0.845796F};
  EXPECT_TRUE(agrees(got, expected, 1, DType::kFloat32));
  EXPECT_TRUE(agrees(reference::glu({9, -1, 1}, {0.5F, 9, -9}, activation), expected, 1, DType::kFloat32));
  EXPECT_TRUE(agrees(reference::glu({9}, {-9}, {Activation::kSilu, 2}), {-3.523188F}, 1, DType::kFloat32));
}

TEST_P(SmallOps, ArgmaxTakesTheFirstOfEqualsAndPassesOverNan) {
  for (const int64_t cols : {3, 257, 5001}) {
    for (const DType dtype : dtypes()) {
      Floats x = random_floats(4 * cols, dtype, 1, -20);
      x[cols + cols / 2] = x[2 * cols - 1] = 50;
      x[2 * cols] = NAN;
      std::fill(x.begin() + 3 * cols, x.end(), -INFINITY);
      const Tensor input = to_device(device(), dtype, {4, cols}, x);
      const Tensor out = poisoned(device(), DType::kInt32, {4});
      run([&](Workspace& workspace) { ops::argmax(workspace, out, input); });
      const auto best_of = [&](int row) { return reference::argmax(std::span(x).subspan(row * cols, cols)); };
      EXPECT_EQ(ints_of(out), (std::vector<int32_t>{best_of(0), static_cast<int32_t>(cols / 2), best_of(2), 0}));
    }
  }
}

TEST_P(SmallOps, Embedding) {
  for (const int64_t cols : {7, 100, 2056}) {
    for (const DType dtype : dtypes()) {
      const Floats values = random_floats(37 * cols, dtype);
      const ops::Matrix table = matrix_on(device(), dtype, cols, values);
      const Tensor ids = to_device(device(), {36, 0, ops::last_token_of(1), 36});
      const Tensor last_tokens = to_device(device(), {3, 33});
      const Tensor out = poisoned(device(), dtype, {4, cols});
      run([&](Workspace& workspace) { ops::embedding(workspace, out, table, ids, last_tokens); });
      Floats expected = reference::embedding(values, cols, std::vector{36, 0, 33, 36});
      EXPECT_EQ(floats_of(out), expected) << cols << ' ' << dtype;
      run([&](Workspace& workspace) { ops::embedding(workspace, out, table, ids, last_tokens, 33.9F); });
      for (float& value : expected) value *= 33.9F;
      EXPECT_EQ(floats_of(out), rounded(expected, dtype)) << cols << ' ' << dtype;
    }
  }
}

TEST_P(SmallOps, RmsNorm) {
  for (const int64_t cols : {1, 4100, 333}) {
    for (const DType dtype : dtypes()) {
      const Floats x = random_floats(5 * cols, dtype, 3000);  // the squares are past float16's range
      const Floats gain = random_floats(cols, DType::kFloat32, 0.3F, 1);
      const Tensor input = to_device(device(), dtype, {5, cols}, x);
      const ops::Norm norm{to_device(device(), DType::kFloat32, {cols}, gain), 1e6F};
      const Tensor out = poisoned(device(), dtype, {5, cols});
      run([&](Workspace& workspace) { ops::rms_norm(workspace, out, input, norm); });
      EXPECT_TRUE(agrees(floats_of(out), reference::rms_norm(x, gain, norm.eps), cols, dtype)) << cols << ' ' << dtype;
    }
  }
}

TEST_P(SmallOps, RmsNormAddedToAResidual) {
  constexpr int64_t kCols = 1153;
  for (const DType dtype : dtypes()) {
    const Floats x = random_floats(3 * kCols, dtype, 3000);
    const Floats before = random_floats(3 * kCols);
    const Floats gain = random_floats(kCols, DType::kFloat32, 0.3F, 1);
    const Tensor input = to_device(device(), dtype, {3, kCols}, x);
    const Tensor residual = to_device(device(), DType::kFloat32, {3, kCols}, before);
    const ops::Norm norm{to_device(device(), DType::kFloat32, {kCols}, gain), 1e6F};
    run([&](Workspace& workspace) { ops::add_rms_norm(workspace, residual, input, norm); });
    const Floats expected = reference::add(before, reference::rms_norm(x, gain, norm.eps));
    EXPECT_TRUE(agrees(floats_of(residual), expected, kCols, DType::kFloat32)) << dtype;
  }
}

TEST_P(SmallOps, ADryRunTouchesNoMemory) {
  const Floats values = {1, 2, 3, 4};
  const Tensor x = to_device(device(), DType::kFloat32, {4}, values);
  Workspace workspace(device());
  Floats host(4, 9);
  device().dry_run([&] {
    device().dry_run([] {});  // the outer one goes on
    x.download(host.data());
    x.upload(host.data());
    device().zero(x.data(), x.bytes());
    ops::add(workspace, x, x, x);
    device().execute([&] { host.clear(); });
  });
  EXPECT_EQ(host, Floats(4, 9));
  EXPECT_EQ(floats_of(x), values);
}

TEST_P(SmallOps, TheLeastRecentlyUsedGraphsAreDropped) {
  const GpuDevice* gpu = ops::gpu_of(device());
  if (gpu == nullptr || !gpu->target().features.graphs) GTEST_SKIP() << "needs graphs";
  const Tensor sum = to_device(device(), DType::kFloat32, {1}, {0});
  const Tensor terms = to_device(device(), DType::kFloat32, {3}, {1, 10, 100});
  Workspace workspace(device());
  const auto add = [&](int key) { ops::add(workspace, sum, sum, terms.rows(key, 1)); };
  device().dry_run([&] { add(0); });
  EXPECT_EQ(gpu->noted_launches(), 1);
  device().prepare_kernels([] {});
  device().limit_graphs(2);
  std::vector<int> recorded;
  for (const int key : {0, 1, 0, 2, 0, 1}) {  // nothing waits, so graphs are dropped while they are queued
    device().replay(key, [&] {
      recorded.push_back(key);
      add(key);
    });
  }
  EXPECT_EQ(recorded, (std::vector{0, 1, 2, 1}));
  EXPECT_EQ(gpu->graph_count(), 2);
  device().limit_graphs(1);
  EXPECT_EQ(gpu->graph_count(), 1);
  EXPECT_EQ(floats_of(sum), Floats{123});
  EXPECT_TRUE(refuses(Status::kInvalidArgument, "limited to 0", [&] { device().limit_graphs(0); }));
}

TEST_P(SmallOps, RopeAtFarPositions) {
  const std::vector<int32_t> positions = {0, 1, 77, 4095, 131071};
  for (const int head_dim : {2, 22, 128}) {
    for (const DType dtype : dtypes()) {
      Floats frequencies;
      for (int i = 0; i < head_dim; i += 2)
        frequencies.push_back(static_cast<float>(std::pow(1e4, -1.0 * i / head_dim)));
      const Floats x = random_floats(int64_t{15} * head_dim, dtype);
      const Tensor heads = to_device(device(), dtype, {5, 3, head_dim}, x);
      const Tensor at = to_device(device(), positions);
      const Tensor inverse = to_device(device(), DType::kFloat32, {head_dim / 2}, frequencies);
      const Tensor angles = poisoned(device(), DType::kFloat32, {5, head_dim});
      run([&](Workspace& workspace) {
        ops::rotary_angles(angles, at, inverse, 1.25F);
        ops::rope(workspace, heads, heads, angles);
      });
      const Floats expected = reference::rope(x, reference::rotary_angles(positions, frequencies, 1.25F), 3, head_dim);
      EXPECT_TRUE(agrees(floats_of(heads), expected, head_dim, dtype)) << head_dim << ' ' << dtype;
    }
  }
}

TEST_P(SmallOps, StridedCopy) {
  const Shape whole = {5, 6, 24};
  const std::vector<std::pair<std::function<Tensor(const Tensor&)>, int64_t>> views = {
      // with their first element
      {[](const Tensor& t) { return t; }, 0},
      {[](const Tensor& t) {
         return t.permute({2, 0, 1});
       },
       0},
      {[](const Tensor& t) { return t.slice(2, 8, 16).slice(0, 4, 3, -2); }, 4 * 144 + 8},
      {[](const Tensor& t) { return t.slice(2, 1, 16).slice(1, 2, 1); }, 2 * 24 + 1},
      {[](const Tensor& t) { return t.slice(2, 23, 8, -3); }, 23}};
  for (const auto& [view, first] : views) {
    for (const DType dtype : dtypes()) {
      // Small whole numbers, which every type holds.
      Floats values(whole.count());
      for (float& value : values) value = static_cast<float>(random_int(-256, 256));
      const Tensor source = view(to_device(device(), dtype, whole, values));
      const Tensor dense = poisoned(device(), kFloatTypes[random_int(0, 2)], source.shape());
      const Tensor target = to_device(device(), dtype, whole, Floats(values.size(), 999));
      run([&, &view = view](Workspace&) {
        ops::copy(dense, source);
        ops::copy(view(target), dense);
      });
      const Floats expected = reference::copy(values, first, source.shape(), source.strides());
      EXPECT_EQ(floats_of(dense), expected) << source.strides() << ' ' << dtype;
      const Floats written = floats_of(target);
      EXPECT_EQ(reference::copy(written, first, source.shape(), source.strides()), expected);
      EXPECT_EQ(std::ranges::count_if(written, [](float value) { return value < 900; }), source.count());
    }
  }
}

TEST_P(SmallOps, NarrowingRoundsAsTheHostDoes) {
  Floats values = random_floats(500, DType::kFloat32, 1e-5F);
  for (const float value : {0.0F, 1.00048828125F, 1.00146484375F, 1.00390625F, 1.01171875F, 65519.0F, 65520.0F, -1e30F})
    values.push_back(value);
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    const Tensor wide = to_device(device(), DType::kFloat32, {std::ssize(values)}, values);
    const Tensor narrow = poisoned(device(), dtype, wide.shape());
    run([&](Workspace&) { ops::copy(narrow, wide); });
    EXPECT_EQ(floats_of(narrow), floats_of(to_device(device(), dtype, wide.shape(), values))) << dtype;
  }
}

TEST_P(SmallOps, WrongOperandsAreRefused) {
  Workspace workspace(device());
  const Tensor wide = poisoned(device(), DType::kFloat32, {4, 4});
  const Tensor narrow = poisoned(device(), DType::kFloat16, {4, 4});
  const auto invalid = [](std::string_view words, auto call) { return refuses(Status::kInvalidArgument, words, call); };
  EXPECT_TRUE(invalid("[2, 4], but [4, 4]", [&] { ops::add(workspace, wide, wide, wide.rows(0, 2)); }));
  EXPECT_TRUE(invalid("float16, but float32", [&] { ops::add(workspace, wide, wide, narrow); }));
  EXPECT_TRUE(invalid("not contiguous", [&] { ops::swiglu(workspace, wide, wide.permute({1, 0}), wide); }));
  EXPECT_TRUE(invalid("absent", [&] { ops::rms_norm(workspace, wide, wide, {}); }));
  EXPECT_TRUE(invalid("Cannot copy", [&] { ops::copy(wide, wide.rows(0, 3)); }));
}

// The references themselves, against values worked out by hand.
TEST(Reference, SmallOps) {
  EXPECT_TRUE(agrees(reference::rms_norm({3, 4}, {1, 2}, 12.5F), {0.6F, 1.6F}, 2, DType::kFloat32));
  EXPECT_TRUE(agrees(reference::glu({std::log(3.0F)}, {4}), {3 * std::log(3.0F)}, 1, DType::kFloat32));
  EXPECT_TRUE(
      agrees(reference::glu({1, -2}, {1, 1}, Activation::kGeluTanh), {0.841192F, -0.0454023F}, 2, DType::kFloat32));
  EXPECT_EQ(reference::rope({1, 2, 3, 4}, {0, 1, 1, 0}, 1, 4), (Floats{-3, 2, 1, 4}));
  EXPECT_EQ(reference::copy({0, 1, 2, 3, 4, 5}, 2, {3, 2}, {-1, 3}), (Floats{2, 5, 1, 4, 0, 3}));
}

}  // namespace
}  // namespace anywarp::test
