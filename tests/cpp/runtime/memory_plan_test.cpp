#include "runtime/memory_plan.h"

#include "support/values.h"

namespace anywarp::test {
namespace {

constexpr int64_t kMiB = 1 << 20;

// 1,024 pages of 1 MiB are left beside the weights, the scratch and the reserve.
MemoryRequest on_a_card() {
  return {.device = "nvidia:0",
          .on_gpu = true,
          .memory = {.total = 8192 * kMiB, .available = 8000 * kMiB},
          .utilization = 0.5F,
          .weight_bytes = 2560 * kMiB,
          .scratch_bytes = 256 * kMiB,
          .groups = {{.page_bytes = kMiB}},
          .sequences = 2,
          .positions = 4000};
}

TEST(MemoryPlan, TakesWhatTheSequencesNeedOrWhatFits) {
  MemoryRequest request = on_a_card();
  EXPECT_EQ(plan_memory(request).pages[0], 250);
  request.sequences = 16;
  EXPECT_EQ(plan_memory(request).pages[0], 1024);
  request.memory.available = 3584 * kMiB;
  EXPECT_EQ(plan_memory(request).pages[0], 512);
  request.on_gpu = false;
  EXPECT_EQ(plan_memory(request).pages[0], 256);
}

TEST(MemoryPlan, AContextShrinksOnlyIfTheUserDidNotSetIt) {
  MemoryRequest request = on_a_card();
  request.positions = 131072;
  EXPECT_EQ(plan_memory(request).positions, 32768);
  request.positions_fixed = true;
  EXPECT_TRUE(refuses(Status::kOutOfMemory,
                      "131072 tokens needs 4.0 GiB of cache, but nvidia:0 has 1.0 GiB left beside the model. Set "
                      "--max-model-len to 32768 or less, or raise --gpu-memory-utilization.",
                      [&] { plan_memory(request); }));
}

TEST(MemoryPlan, ACacheOfAGivenSizeIsTakenOrRefused) {
  MemoryRequest request = on_a_card();
  request.cache_bytes = 600 * kMiB;
  EXPECT_EQ(plan_memory(request).pages[0], 600);
  request.cache_bytes = 10 * kMiB;
  EXPECT_EQ(plan_memory(request).positions, 320);
  request.positions_fixed = true;
  EXPECT_TRUE(
      refuses(Status::kInvalidArgument, "to 131072000, or lower --max-model-len", [&] { plan_memory(request); }));
  request.cache_bytes = 1025 * kMiB;
  EXPECT_TRUE(refuses(Status::kOutOfMemory, "has 1.0 GiB left", [&] { plan_memory(request); }));
}

// A page of the windowed layers is five times one of the global layers.
MemoryRequest with_windows() {
  MemoryRequest request = on_a_card();
  request.groups = {{.window = 321, .page_bytes = 5 * kMiB}, {.page_bytes = kMiB}};
  request.batch_tokens = 256;
  return request;
}

TEST(MemoryPlan, AWindowedGroupHoldsEachSequencesWindowAndOneStep) {
  EXPECT_EQ(plan_memory(with_windows()).pages, std::vector({2 * 12 - 1 + 8, 250}));
}

TEST(MemoryPlan, GroupsShareWhatFits) {
  MemoryRequest request = with_windows();
  request.sequences = 64;
  EXPECT_EQ(plan_memory(request).pages, std::vector({113, 455}));
  request.positions = 29000;  // fits only if the window gets no more than one sequence needs
  EXPECT_EQ(plan_memory(request).positions, 29000);
  EXPECT_EQ(plan_memory(request).pages[1], 907);
  request.positions = 131072;
  EXPECT_EQ(plan_memory(request).positions, 455 * kPageTokens);
}

TEST(MemoryPlan, AModelThatCannotFitIsRefused) {
  MemoryRequest request = on_a_card();
  request.weight_bytes = 6144 * kMiB;
  request.can_narrow = true;
  EXPECT_TRUE(refuses(Status::kOutOfMemory,
                      "6.0 GiB for weights and 528.0 MiB to run, but nvidia:0 has 4.0 GiB to use. Use --dtype bfloat16",
                      [&] { plan_memory(request); }));
}

}  // namespace
}  // namespace anywarp::test
