// The simulator is evidence only if it notices faults, so each kind is planted once, beside its sound twin.
#include "device/sim/simulator.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "device/sim/tile_product.h"
#include "kernels/shared/arguments.h"
#include "support/values.h"

namespace anywarp::test {
namespace {

constexpr int kCount = 256;

// A kernel whose `body` has `float* out` and `const float* in`, both [256], `shared` [256], and the thread's index `i`.
struct Planted {
  std::string body;
  int threads = kCount;
  int shared_bytes = kCount * sizeof(float);
  Grid grid;
  bool matrix_unit = false;
  std::string head = "AW_KERNEL";
  std::string headers;
};

// `in` counts from 0. Returns `out`.
Floats run_planted(const std::string& architecture, const Planted& planted) {
  const std::unique_ptr<GpuDevice> gpu = sim::open_simulator(architecture, 1);
  Floats counting(kCount);
  std::iota(counting.begin(), counting.end(), 0.0F);
  const Tensor in = to_device(*gpu, DType::kFloat32, {kCount}, counting);
  const Tensor out = Tensor::empty(*gpu, DType::kFloat32, {kCount});
  const std::string text = format(R"({}
#include "kernels/gpu/tile.h"
#include "kernels/shared/arguments.h"
namespace anywarp {
{} planted(const BinaryArguments args) {
  float* out = static_cast<float*>(args.out);
  const float* in = static_cast<const float*>(args.a);
  auto& shared = shared_memory<float[256], kSharedBytes>();
  const int i = thread_index();
  {}
}
})",
                                  planted.headers, planted.head, planted.body);
  gpu->launch(Kernel("planted", planted.threads)
                  .shared_memory(planted.shared_bytes)
                  .matrix_unit(planted.matrix_unit)
                  .text(text),
              planted.grid, BinaryArguments{.out = out.data(), .a = in.data()});
  return floats_of(out);
}

Floats run_body(const std::string& architecture, const std::string& body) { return run_planted(architecture, {body}); }

testing::AssertionResult reports(const std::string& words, const std::string& architecture, const Planted& planted) {
  return refuses(Status::kDevice, words, [&] { run_planted(architecture, planted); });
}

int count_nans(const Floats& values) {
  return static_cast<int>(std::ranges::count_if(values, [](float value) { return std::isnan(value); }));
}

TEST(Simulator, AssumingThirtyTwoLanesIsCaught) {
  const auto block_sum = [](const std::string& architecture, const std::string& end_mask) {
    return run_body(architecture, format(R"(const float sum = warp_reduce<1, {}>(in[i], Sum{});
        if (lane() == 0) shared[warp_index()] = sum;
        barrier();
        out[i] = 0;
        for (int warp = 0; warp < kThreads / kWarpSize; ++warp) out[i] += shared[warp];)",
                                         end_mask))[0];
  };
  constexpr int kSum = 255 * 256 / 2;
  EXPECT_EQ(block_sum("gfx928", "kWarpSize"), kSum);
  EXPECT_EQ(block_sum("sm_90", "32"), kSum);
  EXPECT_LT(block_sum("gfx928", "32"), kSum);
  EXPECT_TRUE(reports("not whole warps of 64", "gfx928", {.threads = 96}));
}

TEST(Simulator, AMissingBarrierIsCaught) {
  EXPECT_EQ(count_nans(run_body("gfx928", "shared[i] = in[i]; barrier(); out[i] = shared[255 - i];")), 0);
  EXPECT_EQ(count_nans(run_body("gfx928", "shared[i] = in[i]; out[i] = shared[255 - i];")), 128);
}

// One fixed order would hide the race in which the writer happens to run first.
TEST(Simulator, OfAnyTwoThreadsEachGoesFirstInSomeBlock) {
  for (const int reader : {1, 200}) {
    const Floats seen = run_planted(
        "gfx928", {.body = format("if (i == 0) shared[0] = 1; if (i == {}) out[block_x()] = shared[0];", reader),
                   .grid = {kCount}});
    EXPECT_NEAR(count_nans(seen), kCount / 2.0, 1) << reader;
  }
  const Floats firsts =
      run_planted("gfx928", {.body = "if (shared[0] != 1) out[block_x()] = i; shared[0] = 1;", .grid = {kCount}});
  EXPECT_GT(std::set(firsts.begin(), firsts.end()).size(), 100);
}

// a b^T for a[m][k] = 16 m + k and b = 1 on the diagonal, so the right result counts from 0.
Floats tile_product(const std::string& architecture, const std::string& row, const std::string& col) {
  return run_planted(architecture, {.body = format(R"(constexpr int pitch = kPitch<f16, 16>;
      AW_SHARED Vector storage[2 * 16 * pitch / 8];
      f16 *a = reinterpret_cast<f16*>(storage), *b = a + 16 * pitch;
      a[i / 16 * pitch + i % 16] = from_float<f16>(in[i]);
      b[i / 16 * pitch + i % 16] = from_float<f16>(i / 16 == i % 16);
      barrier();
      Tile c[1][1] = { };
      multiply<16>(c, a, b);
      for (int j = 0; j < kTileShare; ++j) out[({}) * 16 + {}] = c[0][0].share[j];)",
                                                   row, col),
                                    .matrix_unit = true});
}

TEST(Simulator, AWrongFragmentLayoutIsCaught) {
  Floats right(kCount);
  std::iota(right.begin(), right.end(), 0.0F);
  for (const char* architecture : {"gfx928", "ivcore11"}) {
    EXPECT_EQ(tile_product(architecture, "Unit::row(j)", "Unit::col(j)"), right) << architecture;
    // The mistake of a port from AMD: the layout of mfma's result.
    EXPECT_NE(tile_product(architecture, "lane() / 16 * 4 + j", "lane() % 16"), right) << architecture;
  }
}

TEST(Simulator, WmmaOnGfx11NeedsTheSameOperandsInBothHalvesOfAWave) {
  const auto body = [](const std::string& first_element) {
    return "using Shorts = short __attribute__((vector_size(32))); using Floats = float "
           "__attribute__((vector_size(32)));"
           "const Shorts a = {short(" +
           first_element +
           ")}, b = {0x4000};"
           "out[i] = __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(a, b, Floats{1})[0];";
  };
  EXPECT_EQ(run_body("gfx1100", body("0x4040"))[0], 3 * 2 + 1);
  EXPECT_TRUE(reports("two halves", "gfx1100", {body("i % 32 < 16 ? 0x4040 : 0")}));
}

TEST(Simulator, ShufflesKeepEachVendorsQuirks) {
  const auto first_lanes_partner = [](const std::string& architecture, const std::string& arguments) {
    return run_body(architecture, format("out[i] = __shfl_xor_sync({});", arguments))[0];
  };
  EXPECT_EQ(first_lanes_partner("xcore1000", "~0ul, in[i], 32, 64"), 32);
  EXPECT_EQ(first_lanes_partner("xcore1000", "~0u, in[i], 32, 64"), 0);
  EXPECT_TRUE(reports("mask leaves out", "xcore1000", {"out[i] = __shfl_xor_sync(0xfffffffful, in[i], 1);"}));
  EXPECT_EQ(first_lanes_partner("mp_22", "~0u, in[i], 16, 128"), 16);
  EXPECT_EQ(first_lanes_partner("mp_22", "~0u, in[i], 32, 128"), 0);
}

TEST(Simulator, DotProductsOfBytes) {
  // The bytes are 1, -2, 3, -128 and 5, 6, -7, -1. Without signs, the first are 1, 254, 3, 128.
  const std::string start = "const int a = 0x8003fe01, b = 0xfff90605; out[i] = ";
  EXPECT_EQ(run_body("mp_31", start + "__dp4a(a, b, 9);")[0], 109);
  EXPECT_TRUE(reports("char4", "mp_22", {start + "__dp4a(a, b, 9);"}));
  EXPECT_EQ(run_body("gfx906", start + "__builtin_amdgcn_sdot4(a, b, 9, false);")[0], 109);
  EXPECT_EQ(run_body("gfx1201", start + "__builtin_amdgcn_sudot4(true, a, true, b, 9, false);")[0], 109);
  EXPECT_EQ(run_body("gfx1201", start + "__builtin_amdgcn_sudot4(false, a, true, b, 9, false);")[0], 1389);
}

TEST(Simulator, MatrixInstructionsWidenEveryFloat16) {
  for (int first = 0; first < 1 << 16; first += 16) {
    sim::Tiles tiles{};
    tiles.a[0][0] = float_to_float16(1);
    std::iota(tiles.b[0], tiles.b[0] + 16, first);
    sim::multiply_tiles(tiles, false);
    for (int n = 0; n < 16; ++n) {
      const float expected = float16_to_float(first + n);
      ASSERT_TRUE(std::isnan(expected) ? std::isnan(tiles.product[0][n]) : tiles.product[0][n] == expected)
          << first + n;
    }
  }
}

TEST(Simulator, ACopyLandsOnlyWhenItIsAwaited) {
  const std::string start = "if (i < 64) copy_async(shared + 4 * i, in + 4 * i, true); commit_copies();";
  EXPECT_EQ(run_body("sm_90", start + "await_copies<0>(); barrier(); out[i] = shared[i];")[77], 77);
  EXPECT_EQ(count_nans(run_body("sm_90", start + "await_copies<1>(); barrier(); out[i] = shared[i];")), kCount);
}

TEST(Simulator, FreshMemoryIsPoisoned) {
  EXPECT_EQ(count_nans(run_body("sm_90", "if (i < 6) out[i] = 1;")), kCount - 6);
  // The second block must not see what the first left.
  for (const std::string declaration : {"auto& memory = shared;", "AW_SHARED float memory[256];"}) {
    const std::string body =
        declaration + "if (i < 128) out[block_x() * 128 + i] = memory[i]; barrier(); memory[i] = 1;";
    EXPECT_EQ(count_nans(run_planted("sm_90", {.body = body, .grid = {2}})), kCount) << declaration;
  }
}

TEST(Simulator, ThreadsThatPartWaysAreReported) {
  EXPECT_TRUE(reports("barrier that not all threads reach", "sm_90", {"if (i < 64) barrier();"}));
  EXPECT_TRUE(reports("barrier that not all threads reach", "gfx928", {"if (i != 7) barrier();"}));
  EXPECT_TRUE(reports("not all lanes reach", "sm_90", {"if (i % 2) out[i] = shuffle_xor(in[i], 2);"}));
}

TEST(Simulator, AccessesOutsideABufferAreReported) {
  for (const auto& [body, words] :
       {std::pair{"out[i] = in[i + 1];", "read outside its buffers and shared memory (block 0, 0, 0; thread 255)"},
        {"out[i - 1] = 0;", "wrote outside its buffers and shared memory (block 0, 0, 0; thread 0)"},
        {"out[i64(i) << 40] = 0;", "wrote outside"},
        {"out[i] = static_cast<const float*>(args.b)[i];", "read outside"},  // a null pointer
        {"out[i] = **reinterpret_cast<float**>(shared);", "misaligned"},     // a poisoned one
        {"shared[i + 1] = 0;", "wrote outside"},
        {"AW_SHARED float own[4]; own[i] = 1; barrier(); out[i] = own[0];", "wrote outside"},
        {"atomicAdd(reinterpret_cast<u32*>(out) + i + 1, 1u);", "wrote outside"},
        {"copy_async(shared, in + 4 * i, i < 65);", "read outside"},
        {"float run[4]; load_run(run, in + 4 * i); out[i] = run[3];", "read outside"},
        {"float run[4]; load_run(run, in + i % 2); out[i] = run[0];", "misaligned"}})
    EXPECT_TRUE(reports(words, "sm_90", {body})) << body;
  EXPECT_EQ(run_body("sm_90",
                     "static const float table[] = {3, 5, 7}; const float* volatile from = table;"
                     "out[i] = from[i % 3];")[5],
            7);

  const std::unique_ptr<GpuDevice> gpu = sim::open_simulator("sm_90", 1);
  const Tensor four = Tensor::empty(*gpu, DType::kFloat32, {4});
  EXPECT_TRUE(refuses(Status::kDevice, "leaves its buffer", [&] { gpu->zero(four.data(), 17); }));
}

TEST(Simulator, LaunchesOverTheLimitsAreReported) {
  const std::string with_static = "AW_SHARED float own[256]; own[i] = in[i]; barrier(); out[i] = own[255 - i];";
  EXPECT_EQ(run_planted("gfx928", {.body = with_static, .shared_bytes = 63 << 10})[0], 255);
  EXPECT_TRUE(
      reports("1024 static and 64516 dynamic", "gfx928", {.body = with_static, .shared_bytes = (63 << 10) + 4}));
  EXPECT_TRUE(reports("more than a block's 1024", "sm_90", {.threads = 2048}));
  EXPECT_TRUE(reports("too large", "sm_90", {.grid = {1, 65536}}));
  EXPECT_TRUE(reports("too large", "gfx928", {.grid = {1 << 24}}));

  const std::string bare = "extern \"C\" __global__ void";
  EXPECT_TRUE(reports("launch bounds of 128", "sm_90", {.head = bare + " __launch_bounds__(128)"}));
  EXPECT_TRUE(reports("launch bounds of 256", "gfx928", {.threads = 512, .head = bare}));  // Hygon's default
  EXPECT_EQ(run_planted("sm_90", {.body = "out[i / 2] = 1;", .threads = 512, .head = bare})[255], 1);
}

TEST(Simulator, WhatAChipLacksDoesNotCompile) {
  for (const auto& [architecture, name] : {std::pair{"gfx928", "__dp4a"},
                                           {"gfx928", "__shfl_xor_sync"},
                                           {"gfx926", "__builtin_amdgcn_mmac_f32_16x16x16f16"},
                                           {"gfx928", "__builtin_amdgcn_mfma_f32_16x16x16f16"},
                                           {"gfx906", "__builtin_amdgcn_mfma_f32_16x16x16f16"},
                                           {"gfx1100", "__builtin_amdgcn_sdot4"},
                                           {"gfx1201", "__builtin_amdgcn_wmma_f32_16x16x16_f16_w32"},
                                           {"xcore1000", "__dp4a"},
                                           {"ivcore10", "__ivcorex_matrix_mad_f32x4_f16x4"},
                                           {"mp_22", "__CUDA_ARCH__"},
                                           {"sm_70", "ldmatrix"}}) {
    EXPECT_TRUE(reports(name, architecture, {format("using namespace native; (void){};", name)}));
  }
  EXPECT_TRUE(reports("stdint.h", "gfx928", {.headers = "#include <stdint.h>"}));
  EXPECT_TRUE(reports("cuda_fp16.h", "xcore1000", {.headers = "#include <cuda_fp16.h>"}));
}

TEST(Simulator, AKernelThatWouldOverflowItsStackDoesNotCompile) {
  EXPECT_TRUE(reports("frame size", "sm_90", {"volatile float own[20000]; own[i] = 1; out[i] = own[i];"}));
}

TEST(Simulator, AMissingHostCompilerIsExplained) {
  const ScopedVariable compiler("ANYWARP_SIM_CXX", "no-such-g++");
  EXPECT_TRUE(reports("found no no-such-g++", "sm_90", {}));
}

}  // namespace
}  // namespace anywarp::test
