// The simulator is evidence only if it notices faults, so each kind is planted once.
#include "device/sim/simulator.h"

#include <algorithm>

#include "kernels/shared/arguments.h"
#include "support/values.h"

namespace anywarp::test {
namespace {

// Runs `body` in one block of 128 threads, with `float* out` [128] and `const float* in` holding 0 to 127.
Floats run_body(const std::string& architecture, const std::string& body) {
  const std::unique_ptr<GpuDevice> gpu = sim::open_simulator(architecture, 1);
  Floats counting;
  for (int i = 0; i < 128; ++i) counting.push_back(static_cast<float>(i));
  const Tensor in = to_device(*gpu, DType::kFloat32, {128}, counting);
  const Tensor out = Tensor::empty(*gpu, DType::kFloat32, {128});
  gpu->launch(Kernel("planted", 128)
                  .shared_memory(512)
                  .text(format(R"(
#include "kernels/shared/arguments.h"
namespace anywarp {
AW_KERNEL planted(const BinaryArguments args) {
  float* out = static_cast<float*>(args.out);
  const float* in = static_cast<const float*>(args.a);
  auto& shared = shared_memory<float[128], kSharedBytes>();
  const int i = thread_index();
  {}
}
})",
                               body)),
              {}, BinaryArguments{.out = out.data(), .a = in.data()});
  return floats_of(out);
}

int count_nans(const Floats& values) {
  return static_cast<int>(std::ranges::count_if(values, [](float value) { return value != value; }));
}

TEST(Simulator, WarpsHaveTheWidthOfTheirArchitecture) {
  const std::string body = "out[i] = warp_reduce(in[i], Sum{});";
  EXPECT_EQ(run_body("sm_90", body)[0], 31 * 32 / 2);
  EXPECT_EQ(run_body("gfx928", body)[0], 63 * 64 / 2);
}

TEST(Simulator, AMissingBarrierShows) {
  EXPECT_EQ(count_nans(run_body("gfx928", "shared[i] = in[i]; barrier(); out[i] = shared[127 - i];")), 0);
  EXPECT_EQ(count_nans(run_body("gfx928", "shared[i] = in[i]; out[i] = shared[127 - i];")), 64);
}

TEST(Simulator, ACopyLandsOnlyWhenItIsAwaited) {
  const std::string start = "if (i < 32) copy_async(shared + 4 * i, in + 4 * i, true); commit_copies();";
  EXPECT_EQ(run_body("sm_90", start + "await_copies<0>(); barrier(); out[i] = shared[i];")[77], 77);
  EXPECT_EQ(count_nans(run_body("sm_90", start + "await_copies<1>(); barrier(); out[i] = shared[i];")), 128);
}

TEST(Simulator, FaultsAreReported) {
  for (const auto& [body, words] : {std::pair{"if (i < 64) barrier();", "barrier that not all threads reach"},
                                    {"if (i % 2) out[i] = shuffle_xor(in[i], 2);", "not all lanes reach"},
                                    {"float run[4]; load_run(run, in + i % 2); out[i] = run[0];", "misaligned"},
                                    {"nonsense;", "nonsense"}})
    EXPECT_TRUE(refuses(Status::kDevice, words, [body = body] { run_body("sm_90", body); }));
}

}  // namespace
}  // namespace anywarp::test
