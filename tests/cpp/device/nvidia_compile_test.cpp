// NVIDIA's real compiler builds every kernel. That needs no card.
#include <regex>
#include <set>

#include "device/gpu/gpu_device.h"
#include "device/vendors/vendors.h"
#include "engine/loaded_model.h"
#include "ops/argmax.h"
#include "ops/bandwidth.h"
#include "ops/copy.h"
#include "ops/elementwise.h"
#include "ops/rope.h"
#include "support/values.h"

namespace anywarp::test {
namespace {

std::set<std::string> entries_in_the_sources() {
  const std::regex entry("\nAW_KERNEL (\\w+)");
  std::set<std::string> entries;
  for (const fs::directory_entry& file : fs::directory_iterator("src/kernels/gpu")) {
    const std::string text = read_file(file.path()).value_or("");
    for (std::sregex_iterator match(text.begin(), text.end(), entry), end; match != end; ++match)
      entries.insert((*match)[1]);
  }
  return entries;
}

void rehearse_model(GpuDevice& gpu, const std::string& shape, DType dtype) {
  const std::unique_ptr<Checkpoint> checkpoint =
      random_checkpoint("bench/shapes/" + shape + ".json", Decoder::model_types());
  const ModelConfig& config = checkpoint->config();
  Weights weights(*checkpoint, gpu, dtype);
  const Decoder decoder(weights, config);
  const Runner runner(gpu, decoder, dtype, config.vocab_size, step_limits(config, {}, true));
}

void rehearse_other_ops(GpuDevice& gpu, DType dtype) {
  Workspace workspace(gpu);
  gpu.rehearse([&] {
    const Tensor x = workspace.take(dtype, {8, 64});
    const Tensor wide = workspace.take(DType::kFloat32, {8, 64});
    ops::add(workspace, x, x, x);
    ops::swiglu(workspace, x, x, x);
    ops::copy(wide.reshape({64, 8}), x.permute({1, 0}));
    ops::argmax(workspace, workspace.take(DType::kInt32, {8}), x);
    ops::rope(workspace, x.reshape({8, 1, 64}), x.reshape({8, 1, 64}), wide);
    ops::read_memory(workspace.take(DType::kInt32, {1 << 18}));
  });
}

struct Build {
  CardFacts card;
  int shared_kibibytes;
  DType dtype;
  std::string shape;
};

std::vector<Build> builds() {
  const CardFacts turing{7, 5, 13000};
  const CardFacts ampere{8, 0, 13000};
  const CardFacts hopper{9, 0, 13000};
  std::vector<Build> all = {{hopper, 227, DType::kBFloat16, "Qwen2.5-7B-Instruct"},
                            {ampere, 163, DType::kFloat16, "Qwen3-0.6B"}};
  if (environment("ANYWARP_TEST_FULL")) {
    for (const DType dtype : kFloatTypes) {
      for (const auto& [card, shared] : {std::pair{turing, 64}, {ampere, 163}, {hopper, 227}})
        all.push_back({card, shared, dtype, "SmolLM2-135M-Instruct"});
    }
  }
  return all;
}

TEST(NvidiaCompiler, BuildsEveryKernel) {
  for (const Build& build : builds()) {
    const Vendor& vendor = nvidia();
    std::set<std::string> built;
    for (const bool blas : {true, false}) {
      Target target{vendor.name,
                    vendor.architecture(build.card),
                    vendor.prelude,
                    32,
                    108,
                    build.shared_kibibytes << 10,
                    vendor.features(build.card)};
      target.features.blas = blas;
      GpuDevice gpu(target.architecture, "", target, find_toolchain(vendor, build.card), nullptr);
      rehearse_model(gpu, build.shape, build.dtype);
      rehearse_other_ops(gpu, build.dtype);
      for (const Kernel& kernel : gpu.noted_kernels()) built.insert(kernel.entry());
      EXPECT_NO_THROW(gpu.prepare_kernels([] {})) << target.architecture << ' ' << build.dtype;
    }
    std::set<std::string> expected = entries_in_the_sources();
    if (build.dtype == DType::kBFloat16 && !vendor.features(build.card).matrix)
      expected.erase("linear_finish");  // no BLAS
    EXPECT_EQ(built, expected);
  }
}

}  // namespace
}  // namespace anywarp::test
