// The real compilers of NVIDIA and AMD build every kernel. That needs no card.
#include <regex>
#include <set>

#include "arrays/elementwise.h"
#include "arrays/generate.h"
#include "arrays/map.h"
#include "arrays/product.h"
#include "arrays/reduce.h"
#include "device/cpu/cpu_device.h"
#include "ops/attention/attention.h"
#include "ops/attention/delta_rule.h"
#include "ops/attention/encoder_attention.h"
#include "ops/attention/latent_attention.h"
#include "ops/attention/projection_norm.h"
#include "ops/attention/rope.h"
#include "ops/dispatch.h"
#include "ops/gemm/linear.h"
#include "ops/gemm/plan.h"
#include "ops/image/image.h"
#include "ops/moe/expert_exchange.h"
#include "ops/moe/expert_stream.h"
#include "ops/rows/copy.h"
#include "ops/rows/elementwise.h"
#include "ops/rows/gelu.h"
#include "ops/rows/layer_norm.h"
#include "ops/rows/mean_rows.h"
#include "ops/sampling/argmax.h"
#include "ops/transfer/bandwidth.h"
#include "ops/transfer/collectives.h"
#include "ops/transfer/host_link.h"
#include "support/quantized.h"
#include "support/sparse_kernels.h"
#include "support/values.h"
#include "tools/precompile.h"

namespace anywarp::test {
namespace {

template <class Files = fs::recursive_directory_iterator>
std::set<std::string> entries_in_the_sources(const char* folder = "src/kernels/gpu") {
  const std::regex entry("\nAW_KERNEL (\\w+)");
  std::set<std::string> entries;
  for (const fs::directory_entry& file : Files(folder)) {
    const std::string text = read_file(file.path()).value_or("");
    for (std::sregex_iterator match(text.begin(), text.end(), entry), end; match != end; ++match)
      entries.insert((*match)[1]);
  }
  return entries;
}

// The two large products of a 7B model, and between them each kind of decoding and each path.
void multiply_quantized(Workspace& workspace, DType dtype) {
  const auto multiply = [&](const QuantType& type, int64_t tokens, int64_t rows, int64_t cols) {
    const bool gated = rows > cols;
    const ops::Matrix weight(std::make_shared<Storage>(workspace.device()), dtype, rows, cols, gated,
                             ops::Matrix::Packing{type, {}});
    const ops::Norm norm{gated ? workspace.take(DType::kFloat32, {cols}) : Tensor()};
    const ops::Fusion fusion{.norm = norm, .accumulate = !gated};
    const Tensor out = workspace.take(gated ? dtype : DType::kFloat32, {tokens, weight.outputs()});
    const Tensor x = workspace.take(gated ? DType::kFloat32 : dtype, {tokens, cols});
    const ops::Product product{*ops::gpu_of(workspace.device()), out, weight, fusion};
    if (!ops::kUnitMatvec.serves(product)) return ops::linear(workspace, out, x, weight, fusion);
    ops::kUnitMatvec.run(workspace, product, x, ops::kUnitMatvec.default_plan(product));  // as a tuner may choose
  };
  multiply(quant::kQ4_K, 1, 37888, 3584);
  multiply(quant::kQ6_K, 1, 3584, 18944);
  multiply(quant::kIq3Xxs, 1, 37888, 3584);
  multiply(quant::kQ4_K, 4, 37888, 3584);
  multiply(quant::kIq4Xs, 16, 3584, 3584);
  QuantType fp8 = quant::fp8(128);
  fp8.fp8_tokens = true;
  multiply(fp8, 4096, 3584, 3584);
  if (ops::gpu_of(workspace.device())->target().features.matrix_fp8) multiply(quant::fp8(128), 4096, 3584, 3584);
  if (ops::gpu_of(workspace.device())->target().features.matrix_int8)
    multiply(int8_token_type(8, 3584), 64, 37888, 3584);
}

// DeepSeek-V3's, for one token and for a short prompt.
void use_experts_and_latents(Workspace& workspace, DType dtype) {
  const auto storage = std::make_shared<Storage>(workspace.device());
  const auto floats = [&](const Shape& shape) { return workspace.take(DType::kFloat32, shape); };
  const ops::Matrix::Packing packing{quant::kQ4_K, {}};
  const ops::Experts held{
      {{{storage, dtype, 4096, 7168, true, packing, 256}, {storage, dtype, 7168, 2048, false, packing, 256}}}};
  for (const int64_t tokens : {1, 64}) {
    const ops::Routes routes =
        ops::route(workspace, floats({tokens, 256}), floats({256}),
                   {.experts = 256, .chosen = 8, .groups = 8, .chosen_groups = 4, .sigmoid = true});
    ops::experts(workspace, floats({tokens, 7168}), floats({tokens, 7168}), routes, held, 256);
  }
  const ops::LatentHeads heads{.heads = 128, .rank = 512, .plain_dim = 128, .rotary_dim = 64, .value_dim = 128};
  const ops::Norm norm{floats({512})};
  for (const int tokens : {1, 160}) {
    const ops::LatentInputs inputs{floats({tokens, 24576}),
                                   floats({tokens, 576}),
                                   floats({tokens, 64}),
                                   norm,
                                   {storage, dtype, 512, 128, false, {}, 128},
                                   {storage, dtype, 128, 512, false, {}, 128}};
    const ops::BatchItem item{.tokens = std::vector<int32_t>(tokens),
                              .pages = std::vector<int32_t>(ceil_div(tokens, kPageTokens))};
    const int64_t page_bytes = heads.page_bytes(workspace.device(), dtype, CacheFormat::kAuto);
    ops::latent_attention(workspace, floats({tokens, 16384}), inputs, heads,
                          ops::KvCache{workspace.take(DType::kUInt8, {1, page_bytes}), dtype},
                          ops::BatchBuffer(workspace.device()).upload({&item, 1}));
  }
}

// Qwen2.5-7B's attention, for a decoding sequence and a prefill.
void use_attention(Workspace& workspace, DType dtype, CacheFormat format) {
  const ops::AttentionHeads heads{.heads = 28, .kv_heads = 4, .head_dim = 128};
  const std::vector<ops::BatchItem> items = {{.tokens = {0}, .pages = {0}}, {.tokens = {0, 0}, .pages = {1}}};
  const ops::KvCache cache{workspace.take(DType::kUInt8, {2, heads.page_bytes(dtype, format)}), dtype, format};
  ops::attention(workspace, workspace.take(dtype, {3, heads.out_width()}),
                 {workspace.take(DType::kFloat32, {3, heads.qkv_width()}), workspace.take(DType::kFloat32, {3, 128})},
                 heads, cache, ops::BatchBuffer(workspace.device()).upload(items));
}

// Qwen3.5-9B's, for a single token and a prompt.
void use_the_delta_rule(Workspace& workspace, DType dtype) {
  const auto floats = [&](const Shape& shape) { return workspace.take(DType::kFloat32, shape); };
  const DeltaHeads heads{.key_heads = 16, .value_heads = 32, .key_dim = 128, .value_dim = 128, .taps = 4};
  const std::vector<ops::BatchItem> items = {{.tokens = {0}, .pages = {0}}, {.tokens = {0, 0}, .pages = {1}}};
  ops::delta_rule(workspace, workspace.take(dtype, {3, heads.value_width()}), floats({3, heads.row_width()}),
                  {floats({4, heads.channels()}), floats({32}), floats({32}), {floats({128})}}, heads, dtype,
                  floats({1, heads.state_floats()}), ops::BatchBuffer(workspace.device()).upload(items));
}

// A layer of an image tower, whose heads of 72 are rotated, and an embedder's pooling.
void use_an_encoder(Workspace& workspace, DType dtype) {
  const auto floats = [&](const Shape& shape) { return workspace.take(DType::kFloat32, shape); };
  const Tensor x = workspace.take(dtype, {2, 1152});
  const Tensor vector = floats({1152});
  const std::vector<int32_t> starts = {0, 2};
  ops::add_layer_norm(workspace, x, floats(x.shape()), {x, vector}, {vector, vector}, ops::Residual::kSum);
  ops::encoder_attention(workspace, x, {workspace.take(dtype, {2, 3456}), floats({3456}), floats({2, 72})},
                         {.heads = 16, .head_dim = 72, .dtype = dtype}, {starts, workspace.take(DType::kInt32, {2})});
  ops::gelu(workspace, x, x, vector, ops::Gelu::kExact);
  ops::mean_rows(floats({1, 1152}), floats(x.shape()), workspace.take(DType::kInt32, {1, 2}));
}

// What that tower does before its layers, for an image of one token.
void use_an_image(Workspace& workspace) {
  const auto floats = [&](const Shape& shape) { return workspace.take(DType::kFloat32, shape); };
  const Tensor places = workspace.take(DType::kInt32, {4, 2});
  ops::cut_patches(floats({4, 768}), workspace.take(DType::kUInt8, {32, 32, 3}), places, 16, {});
  ops::interpolate_positions(floats({4, 1152}), floats({48, 48, 1152}), places, 2, 2);
  ops::axial_angles(floats({4, 72}), places, workspace.take(DType::kInt32, {36}), floats({36}), 1);
}

// With experts on the host: a token handed over to them, and each kind of them streamed and moved.
void use_the_host(Workspace& workspace, DType dtype) {
  CpuDevice host(1);
  const Tensor x = workspace.take(DType::kFloat32, {1, 2048});
  ops::HostLink link(workspace.device(), host);
  link.start({x});
  host.dry_run([&] { link.finish_adding(workspace, x, [](const std::vector<Tensor>& sent) { return sent[0]; }); });
  ops::ExpertStream stream(workspace.device());
  for (const auto& packing : {std::optional<ops::Matrix::Packing>(), {{quant::kQ4_K, {}}}}) {
    const ops::Matrix set(std::make_shared<Storage>(host), dtype, 1536, 2048, true, packing, 4);
    stream.for_each_wave(workspace, {{{set, set}}}, &ops::Experts::Slice::gate_up, [](const ops::Matrix&, int64_t) {});
    const ops::Matrix own(std::make_shared<Storage>(workspace.device()), dtype, 1536, 2048, true, packing, 4);
    ops::ExpertExchange(workspace.device()).exchange({{{own, own}}}, 0, {{{set, set}}}, 0);
  }
}

// They take long to compile, so the covering set has each kind of card once.
bool covers_experts(const std::string& architecture) {
  return environment("ANYWARP_TEST_FULL") || architecture == "sm_90" || architecture == "gfx906" ||
         architecture == "gfx942";
}

// Those that a dense 16-bit model does not use.
std::vector<KernelReport> other_kernels(const std::string& architecture, DType dtype) {
  const auto dry_run = [&](GpuDevice& gpu) {
    Workspace workspace(gpu);
    gpu.dry_run([&] {
      const Tensor x = workspace.take(dtype, {8, 64});
      const Tensor wide = workspace.take(DType::kFloat32, {8, 64});
      ops::add(workspace, x, x, x);
      ops::swiglu(workspace, x, x, x);
      ops::copy(wide.reshape({64, 8}), x.permute({1, 0}));
      ops::argmax(workspace, workspace.take(DType::kInt32, {8}), x);
      ops::rope(workspace, x.reshape({8, 1, 64}), x.reshape({8, 1, 64}), wide);
      ops::take_columns(x, x, workspace.take(DType::kInt32, {64}));
      ops::clear(wide);
      ops::soft_cap(wide, 30);
      const Tensor gain = workspace.take(DType::kFloat32, {16});
      ops::projection_norms(workspace, wide, {.gains = {gain, gain}});
      ops::renumber(workspace.take(DType::kInt32, {8}), 1, 2);
      ops::look_up(workspace.take(DType::kInt32, {8}), workspace.take(DType::kInt32, {16}));
      ops::exchange_rows(wide, 0, 1);
      multiply_quantized(workspace, dtype);
      if (covers_experts(architecture)) {
        use_experts_and_latents(workspace, dtype);
        use_the_delta_rule(workspace, dtype);
        use_sparse_attention(workspace, dtype);
        use_streams_and_ngrams(workspace, dtype);
        use_the_host(workspace, dtype);
        use_an_encoder(workspace, dtype);
        use_an_image(workspace);
        for (const CacheFormat format : {CacheFormat::kInt8, CacheFormat::kFp8})
          use_attention(workspace, dtype, format);
      }
      // RDNA 3 is the shortest of registers for the prefill.
      if (architecture.starts_with("gfx11")) use_attention(workspace, dtype, CacheFormat::kAuto);
      ops::read_memory(workspace.take(DType::kInt32, {1 << 18}));
    });
  };
  return CompileTarget(architecture).compile(dry_run, [](int64_t, int64_t) {}).kernels;
}

class RealCompiler : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (environment("ANYWARP_TEST_EMULATED")) GTEST_SKIP() << "the vendors' compilers are libraries for the host";
    if (!GetParam().starts_with("gfx")) return;
    const std::optional<std::string> rocm = environment("ANYWARP_TEST_ROCM");
    if (!rocm) GTEST_SKIP() << "needs AMD's hipRTC: `make test` installs it where micromamba or conda is on PATH";
    root_.emplace("ANYWARP_AMD_ROOT", *rocm);
  }

  static void build(const std::string& shape, DType dtype) {
    const Precompiled model =
        precompile("bench/shapes/" + shape + ".json", GetParam(), {.dtype = std::string(name_of(dtype))});
    std::set<std::string> built;
    for (const KernelReport& report : other_kernels(GetParam(), dtype)) {
      built.insert(report.kernel.entry());
      EXPECT_EQ(report.spill_bytes, 0) << report.kernel.entry() << ' ' << report.kernel.summary();
    }
    int decoding = 0;
    for (const KernelReport& report : model.kernels) {
      SCOPED_TRACE(report.kernel.entry() + ' ' + report.kernel.summary());
      built.insert(report.kernel.entry());
      EXPECT_GT(report.registers, 0);
      EXPECT_LE(report.shared_bytes, model.target.shared_bytes);
      if (!report.decodes) continue;
      ++decoding;
      EXPECT_EQ(report.spill_bytes, 0);
    }
    EXPECT_GT(decoding, 5);
    std::set<std::string> expected = entries_in_the_sources();
    std::erase_if(expected, [](const std::string& entry) { return entry.starts_with("array_"); });
    if (model.target.features.bulk_copy) {  // those take the place of these
      for (const char* entry :
           {"packed_matmul", "int8_matmul", "dense_matmul", "unit_fixup", "linear_finish", "matmul"})
        expected.erase(entry);
    } else {
      std::erase_if(expected,
                    [](const std::string& entry) { return entry.ends_with("_groups") || entry == "group_fixup"; });
    }
    if (!model.target.features.matrix_int8 || !model.target.has_matrix_unit(dtype)) {
      for (const char* entry : {"int8_matmul", "unit_operand", "unit_matvec"}) expected.erase(entry);
    }
    if (!model.target.has_blas(dtype)) expected.erase("linear_finish");
    if (!model.target.has_matrix_unit(dtype)) {
      for (const char* entry : {"packed_matmul", "dense_matmul", "unit_fixup"}) expected.erase(entry);
    } else {
      for (const char* entry : {"packed_dot", "round_to_int8"}) expected.erase(entry);
    }
    if (!covers_experts(GetParam()))
      std::erase_if(expected, [](const std::string& entry) {
        return entry.starts_with("latent_") || entry.starts_with("delta_") || entry.starts_with("panels_") ||
               entry.starts_with("sparse_") || entry.starts_with("streams_") || entry.starts_with("ngrams_") ||
               entry.starts_with("encoder_") || entry.starts_with("image_") || entry == "layer_norm" ||
               entry == "gelu" || entry == "mean_rows" || entry == "hand_back" || entry == "route" ||
               entry == "sort_pairs" || entry == "weighted_sum";
      });
    EXPECT_EQ(built, expected);
  }

 private:
  std::optional<ScopedVariable> root_;
};

std::vector<std::string> architectures() {
  std::vector<std::string> all = {"sm_90", "gfx906", "gfx1100"};  // AMD's two with the fewest registers
  if (environment("ANYWARP_TEST_FULL"))
    all.insert(all.end(), {"sm_70", "sm_75", "sm_80", "gfx908", "gfx90a", "gfx942", "gfx1030", "gfx1151", "gfx1201"});
  return all;
}

INSTANTIATE_TEST_SUITE_P(For, RealCompiler, testing::ValuesIn(architectures()),
                         [](const auto& which) { return which.param; });

TEST_P(RealCompiler, BuildsEveryKernelAndDecodeDoesNotSpill) {
  build("Qwen2.5-7B-Instruct", DType::kBFloat16);
  if (environment("ANYWARP_TEST_FULL")) build("Qwen3-0.6B", DType::kFloat16);
}

// Each kernel of the arrays, in its form for small arrays and in some for large ones.
void use_arrays() {
  using namespace arrays;
  const Tensor halves = empty(DType::kFloat16, {64, 128, 128});
  const Tensor singles = empty(DType::kFloat32, halves.shape());
  const Tensor doubles = empty(DType::kFloat64, {20, 20});
  apply("add", {halves, singles.slice(2, 0, 1)});
  apply("exp", {singles.slice(2, 0, 64, 2)});
  apply("abs", {doubles});
  apply("abs", {empty(DType::kInt8, {3})});
  reduce("sum", singles, {0, 1, 2});
  reduce("argmax", halves, {0});
  fill_random(singles, "normal", 0, 0);
  matmul(doubles, doubles);
  matmul(empty(DType::kFloat64, {8, 128, 9}), empty(DType::kFloat64, {8, 9, 128}));
  matmul(halves, halves.permute({0, 2, 1}));
  copy_of(singles.permute({0, 2, 1}), singles.dtype());
}

// A simulator notes them: unlike a mere target, it has memory to lay arrays out in.
std::vector<Kernel> kernels_of_arrays(const std::string& architecture) {
  arrays::ArrayDevice& owner = arrays::ArrayDevice::open("sim:" + architecture);
  const arrays::ArrayDevice::Turn turn(owner);
  EXPECT_TRUE(owner.has_float64());
  GpuDevice& simulator = *ops::gpu_of(owner.device());
  simulator.dry_run(use_arrays);
  std::vector<Kernel> kernels = simulator.noted_kernels();
  kernels.emplace_back("arrays/array_indexed", ops::kBlockThreads);  // no dry run gets past the check of the indices
  return kernels;
}

using RealCompilerOfArrays = RealCompiler;

INSTANTIATE_TEST_SUITE_P(For, RealCompilerOfArrays, testing::Values("sm_90", "gfx942"),
                         [](const auto& which) { return which.param; });

TEST_P(RealCompilerOfArrays, BuildsEveryKernelWithoutSpills) {
  const std::vector<Kernel> kernels = kernels_of_arrays(GetParam());
  const auto dry_run = [&](GpuDevice& gpu) {
    gpu.dry_run([&] {
      for (const Kernel& kernel : kernels) gpu.launch(kernel, {}, 0);
    });
  };
  std::set<std::string> built;
  for (const KernelReport& report : CompileTarget(GetParam()).compile(dry_run, [](int64_t, int64_t) {}).kernels) {
    built.insert(report.kernel.entry());
    EXPECT_EQ(report.spill_bytes, 0) << report.kernel.entry() << ' ' << report.kernel.summary();
  }
  // Python launches the kernels in the folders below this one, and its tests compile them.
  const auto expected = entries_in_the_sources<fs::directory_iterator>("src/kernels/gpu/arrays");
  std::erase_if(built, [](const std::string& entry) { return !entry.starts_with("array_"); });  // the card's proof
  EXPECT_EQ(built, expected);
}

}  // namespace
}  // namespace anywarp::test
