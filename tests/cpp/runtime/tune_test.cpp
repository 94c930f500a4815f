#include <cmath>

#include "device/sim/simulator.h"
#include "runtime/tune/mock_product.h"
#include "runtime/tune/plan_search.h"
#include "runtime/tune/tuner.h"
#include "support/devices.h"
#include "support/quantized.h"

namespace anywarp::test {
namespace {

struct ProductShape {
  std::optional<QuantType> quant;
  int64_t tokens;
  int64_t rows;
  int64_t cols;
  bool gated = false;  // and with a norm; or else accumulating
  int grouping = kUngrouped;
  DType dtype = DType::kBFloat16;
};

// Calls `use` in a dry run.
void with_product(GpuDevice& gpu, const ProductShape& shape,
                  const std::function<void(Workspace&, const ops::Product&, const Tensor& x)>& use) {
  Workspace workspace(gpu);
  gpu.dry_run([&] {
    const int64_t count = shape.grouping == kUngrouped ? 1 : 3;
    std::optional<ops::Matrix::Packing> packing;
    if (shape.quant) packing = {*shape.quant, {}};
    const ops::Matrix weight(std::make_shared<Storage>(gpu), shape.dtype, shape.rows, shape.cols, shape.gated, packing,
                             count);
    const Tensor out = workspace.take(DType::kFloat32, {count * shape.tokens, weight.outputs()});
    ops::Fusion fusion{.accumulate = !shape.gated};
    if (shape.gated) fusion.norm.gain = workspace.take(DType::kFloat32, {shape.cols});
    use(workspace, {gpu, out, weight, fusion, false, {shape.grouping, count, shape.tokens}},
        workspace.take(DType::kFloat32, {out.size(0), shape.cols}));
  });
}

MockProduct mock_of(GpuDevice& gpu, const ProductShape& shape) {
  std::optional<ops::Problem> problem;
  with_product(gpu, shape,
               [&](Workspace&, const ops::Product& product, const Tensor& x) { problem.emplace(product, x); });
  problem.value().tokens = shape.tokens;
  return {gpu, problem.value(), 4 << 20};
}

TEST(PlanSearch, WalksFromAPoorPlanToTheBestOfAnotherMethod) {
  const std::unique_ptr<GpuDevice> gpu = sim::open_simulator("sm_90", 1);
  const MockProduct mock = mock_of(*gpu, {quant::kQ4_K, 64, 3584, 3584});
  const ops::Plan ideal =
      ops::parse_plan("units tokens=32 rows=16 threads=256 depth=256 stages=3 registers=48 blocks=2").value();
  const auto cost = [&](const ops::Plan& plan) -> double {
    if (plan.rows == 64) return INFINITY;
    double seconds = plan.method == ideal.method ? 10 : 14;
    for (const ops::Knob& knob : plan.method->knobs)
      seconds += std::abs(std::log2((1.0 + plan.*knob.number) / (1 + ideal.*knob.number)));
    return seconds;
  };
  PlanSearch search(ops::plan_of_each_method(mock.product()), 1.2);
  size_t timed = 0;
  for (std::vector<ops::Plan> plans; !(plans = search.next(mock.product())).empty(); timed += plans.size()) {
    for (const ops::Plan& plan : plans) {
      EXPECT_EQ(ops::parse_plan(ops::text_of(plan)), plan);
      search.report(plan, cost(plan));
    }
  }
  EXPECT_EQ(ops::text_of(search.best()), ops::text_of(ideal));
  EXPECT_LT(timed, 70U);  // of more than a thousand
}

TEST(PlanSearch, FollowsTheFirstMethodFromFarBehindWhileItGainsMuch) {
  const std::unique_ptr<GpuDevice> gpu = sim::open_simulator("sm_90", 1);
  const MockProduct mock = mock_of(*gpu, {quant::kQ4_K, 2048, 1024, 512});
  const ops::Plan poor = ops::parse_plan("groups tokens=16 rows=16 threads=128 depth=256 stages=2 blocks=1").value();
  PlanSearch search({poor, {&ops::kUnpacked}}, 1.2);
  for (std::vector<ops::Plan> plans; !(plans = search.next(mock.product())).empty();) {
    for (const ops::Plan& plan : plans)
      search.report(plan, plan.method == poor.method ? 10 + 1000.0 / plan.tokens : 20);
  }
  EXPECT_EQ(search.best().tokens, 256);
}

TEST(PlanSearch, TriesAnotherProductsPlanAtItsOwnWidthBeforeItWalks) {
  const std::unique_ptr<GpuDevice> gpu = sim::open_simulator("sm_90", 1);
  const MockProduct mock = mock_of(*gpu, {quant::kQ4_K, 96, 1024, 512});
  const ops::Plan theirs = ops::parse_plan("groups tokens=32 rows=16 threads=256 depth=256 stages=3 blocks=1").value();
  const ops::Plan hint = ops::adapted(mock.product(), theirs, true).value();
  EXPECT_EQ(ops::text_of(hint), "groups tokens=96 rows=16 threads=256 depth=256 stages=3 blocks=1");
  EXPECT_FALSE(ops::adapted(mock.product(), {&ops::kPackedMatvec}, true));
  PlanSearch search(ops::plan_of_each_method(mock.product()), 1.2);
  EXPECT_EQ(search.next(mock.product(), {&hint, 1}), std::vector({hint, search.first()}));
}

TEST(PlanSearch, KeepsTheFirstPlanAgainstNoiseButNotIfItIsWrong) {
  const ops::Plan first{&ops::kUnits};
  const ops::Plan second{&ops::kTiles};
  PlanSearch search({first, second}, 1.2);
  search.report(first, 100);
  search.report(second, 99);
  EXPECT_EQ(search.best(), first);
  search.report(first, INFINITY);
  EXPECT_EQ(search.best(), second);
}

TEST(Plans, OnlyTheirOwnTextIsRead) {
  for (const char* text : {"", "units tokens=", "units tokens=x", "fastest tokens=16", "units width=3", "units tiles"})
    EXPECT_FALSE(ops::parse_plan(text)) << text;
}

TEST(MockProduct, FindsAPlanWrongThatLeavesOutARow) {
  const std::unique_ptr<GpuDevice> gpu = sim::open_simulator("gfx906", 1);
  MockProduct mock = mock_of(*gpu, {quant::kQ4_K, 32, 96, 512});
  const ops::Plan right = ops::default_plan(mock.product());
  ops::Method faulty = *right.method;
  faulty.run = [](Workspace& workspace, const ops::Product& product, const Tensor& x, const ops::Plan& plan) {
    ops::kDots.run(workspace, product, x, plan);
    product.gpu.zero(product.out.data(), product.out.rows(0, 1).bytes());
  };
  ops::Plan wrong = right;
  wrong.method = &faulty;
  mock.allocate({right});
  EXPECT_TRUE(mock.computes_right(right));
  EXPECT_FALSE(mock.computes_right(wrong));
}

TEST(Tuner, SearchesOnceAndLaterLoadsUseItsPlan) {
  const TemporaryFolder cache;
  const ScopedVariable cache_folder("ANYWARP_CACHE_DIR", cache.path());
  const ProductShape shape{quant::kQ4_K, 20, 96, 512};
  const auto open = [&](ops::Plan& plan) {
    std::unique_ptr<GpuDevice> gpu = sim::open_simulator("gfx906", 1);
    gpu->use_plans(std::make_shared<ops::PlanBook>(*gpu));
    with_product(*gpu, shape,
                 [&](Workspace&, const ops::Product& product, const Tensor& x) { plan = ops::plan_for(product, x); });
    return gpu;
  };
  const auto search_of = [](GpuDevice& gpu) { return gpu.plans()->entries().begin()->second.search; };
  const auto unheard = [](double) {};
  ops::Plan plan;
  EXPECT_TRUE(tune(*open(plan), {.seconds = 1e-9}, unheard));
  EXPECT_EQ(search_of(*open(plan)), ops::PlanBook::Search::kStopped);
  EXPECT_FALSE(tune(*open(plan), {.seconds = INFINITY}, unheard));

  const std::unique_ptr<GpuDevice> gpu = open(plan);
  const int64_t available = gpu->memory().available;
  std::vector<double> shares;
  EXPECT_TRUE(tune(*gpu, {.seconds = INFINITY, .thorough = true}, [&](double share) { shares.push_back(share); }));
  EXPECT_TRUE(std::ranges::is_sorted(shares) && shares.back() == 1);
  EXPECT_EQ(gpu->memory().available, available);
  EXPECT_FALSE(tune(*open(plan), {.seconds = INFINITY, .thorough = true}, unheard));

  // Which plan wins here is chance, so the test stores one that is not the default.
  ops::PlanBook::Entry entry = gpu->plans()->entries().begin()->second;
  entry.plan = ops::parse_plan("dots tokens=64 rows=64 blocks=3 splits=1");
  gpu->plans()->keep(entry, true);
  open(plan);
  EXPECT_EQ(plan, entry.plan);
}

AW_TEST_ON_EACH_DEVICE(TunedPlans);

// The plans that only tuning reaches: from each method's default, a few random steps away.
TEST_P(TunedPlans, AgreeWithThePlainResult) {
  GpuDevice* const gpu = ops::gpu_of(device());
  if (gpu == nullptr) GTEST_SKIP() << "the CPU has no plans";
  const bool thorough = GetParam().device.empty() || environment("ANYWARP_TEST_FULL");
  if (!thorough && GetParam().label != "sim_sm_90") GTEST_SKIP() << "only in `make test-full`";
  std::vector<ProductShape> shapes = {{quant::kQ4_K, 48, 304, 768, true},
                                      {int8_token_type(8, 1024), 96, 80, 1024},
                                      {std::nullopt, 16, 80, 512, false, kBySegment, DType::kFloat16}};
  if (thorough)
    shapes.insert(shapes.end(), {{std::nullopt, 1, 300, 4104, true},
                                 {quant::kQ6_K, 1, 300, 2304, false, kByPair},
                                 {quant::kIq3Xxs, 4, 304, 768, true},
                                 {quant::fp8(128), 128, 144, 640},
                                 {int8_token_type(4, 512), 32, 304, 512, true, kBySegment},
                                 {std::nullopt, 192, 300, 320, true}});
  for (const ProductShape& shape : shapes) {
    MockProduct mock = mock_of(*gpu, shape);
    std::vector<ops::Plan> plans;
    for (ops::Plan plan : ops::plan_of_each_method(mock.product())) {
      if (plan.method == &ops::kGroups) plans.push_back(plan);
      for (int step = 0; step < 6 && thorough; ++step) {
        const std::vector<ops::Plan> near = ops::neighbours(mock.product(), plan);
        if (!near.empty()) plan = near[random_int(0, static_cast<int>(near.size()) - 1)];
      }
      if (thorough) plans.push_back(plan);
    }
    ASSERT_FALSE(plans.empty());
    gpu->forget_noted_kernels();
    mock.allocate(plans);
    gpu->prepare_kernels([] {});
    for (const ops::Plan& plan : plans)
      EXPECT_TRUE(mock.computes_right(plan))
          << ops::text_of(plan) << " for " << shape.tokens << " x " << shape.rows << " x " << shape.cols;
  }
}

TEST_P(TunedPlans, ALastWaveOfFewTilesSplitsItsColumns) {
  GpuDevice* const gpu = ops::gpu_of(device());
  if (gpu == nullptr) GTEST_SKIP() << "the CPU has no plans";
  if (!GetParam().device.empty() && GetParam().label != "sim_gfx928") GTEST_SKIP() << "one profile is enough";
  MockProduct mock = mock_of(*gpu, {std::nullopt, 32 * gpu->target().cores + 5, 64, 512});
  const ops::Plan plan = ops::kTiles.fitted(mock.product(), {&ops::kTiles, 32, 64, 128, 128, 2, 0, 1}).value();
  gpu->forget_noted_kernels();
  mock.allocate({plan});
  EXPECT_EQ(std::ranges::count(gpu->noted_kernels(), "matmul", &Kernel::entry), 2);
  gpu->prepare_kernels([] {});
  EXPECT_TRUE(mock.computes_right(plan));
}

}  // namespace
}  // namespace anywarp::test
