#include "tools/precompile.h"

#include <future>
#include <regex>
#include <set>

#include "core/log.h"
#include "device/gpu/probe.h"

namespace anywarp {
namespace {

// The messages of a source with several entries come in a section for each.
std::optional<int> find_number(const std::string& messages, const std::string& entry, const ResourcePatterns& patterns,
                               const std::string& pattern) {
  if (pattern.empty()) return std::nullopt;
  const std::regex heading(patterns.entry);
  const std::regex number(pattern);
  bool inside = false;
  for (const std::string& line : split(messages, '\n')) {
    std::smatch match;
    if (std::regex_search(line, match, heading)) inside = match[1] == entry;
    if (inside && std::regex_search(line, match, number)) return std::stoi(match[1]);
  }
  return std::nullopt;
}

std::vector<Kernel> kernels_of(const Target& target, const Toolchain& toolchain,
                               const std::function<void(GpuDevice&)>& dry_run) {
  GpuDevice gpu(target.architecture, target.architecture, target, toolchain, nullptr);
  dry_run(gpu);
  return gpu.noted_kernels();
}

}  // namespace

CompileTarget::CompileTarget(const std::string& architecture) {
  std::vector<std::string> refusals;
  const auto works = [&](const std::function<void()>& attempt) {
    try {
      attempt();
      return true;
    } catch (const Error& error) {
      if (error.status() != Status::kDevice) throw;
      refusals.push_back(format("{}: {}", vendor_->name, error.what()));
      return false;
    }
  };
  for (const NominalCard& card : nominal_cards(architecture)) {
    vendor_ = card.vendor;
    target_ = vendor_->target(card.facts);
    Target plain = target_;
    plain.features = {};
    target_.features = chosen_features(target_.features, vendor_->features_on_request);
    std::vector<Toolchain> installed;
    works([&] { installed = Toolkit(*vendor_).toolchains(card.facts); });
    const auto first_that_builds = [&](const Target& target) {
      return std::ranges::find_if(installed, [&](const Toolchain& toolchain) {
        return works([&] { Compiler(toolchain, target).build({probe::kernel(target.features)}); });
      });
    };
    auto chosen = first_that_builds(target_);  // as on a card, one that has every fast path comes first
    if (chosen == installed.end()) chosen = first_that_builds(plain);
    if (chosen == installed.end()) continue;
    toolchain_ = *chosen;
    if (vendor_->find(target_.architecture) == nullptr)
      log(LogLevel::kWarning,
          "The architecture {} is new to anywarp. It gets the plain primitives, and is taken to have warps of {}.",
          target_.architecture, target_.warp_size);
    return;
  }
  throw Error(Status::kDevice, "{}", join(refusals, "\n"));
}

Precompiled CompileTarget::compile(const std::function<void(GpuDevice&)>& dry_run,
                                   const Weights::Progress& progress) const {
  std::vector<Kernel> kernels = {probe::kernel(target_.features)};
  if (target_.features.mapped_memory) kernels.push_back(probe::hand_over_kernel());
  std::set<std::string> keys;
  for (const Kernel& kernel : kernels) keys.insert(kernel.key());
  for (const bool blas : {target_.features.blas, false}) {
    Target target = target_;
    target.features.blas = blas;
    for (Kernel& kernel : kernels_of(target, toolchain_, dry_run)) {
      if (keys.insert(kernel.key()).second) kernels.push_back(std::move(kernel));
    }
  }
  return compile(kernels, progress);
}

Precompiled CompileTarget::compile(const std::vector<Kernel>& kernels, const Weights::Progress& progress) const {
  Compiler compiler(toolchain_, target_);
  std::atomic<bool> abandon = false;
  auto building = std::async(std::launch::async, [&] { compiler.build(kernels, abandon); });
  try {
    do {
      progress(compiler.compiled() + compiler.cached(), std::ssize(kernels));
    } while (building.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready);
  } catch (...) {
    abandon = true;
    throw;
  }
  building.get();

  Precompiled result{.target = target_, .compiler = toolchain_.compiler, .compiled = compiler.compiled()};
  for (const Kernel& kernel : kernels) {
    const ResourcePatterns& patterns = vendor_->resources;
    const auto find = [&, messages = compiler.messages(kernel)](const std::string& pattern) {
      return find_number(messages, kernel.entry(), patterns, pattern);
    };
    result.kernels.push_back({.kernel = kernel,
                              .registers = find(patterns.registers),
                              .spill_bytes = find(patterns.spills),
                              .shared_bytes = kernel.shared_bytes() + find(patterns.shared_bytes).value_or(0)});
  }
  return result;
}

Precompiled precompile(const fs::path& path, const std::string& architecture, const LoadOptions& options) {
  LoadOptions config_only = options;
  config_only.random_weights = true;
  ModelShare model{check_and_open(path, config_only)};
  if (options.speculative == "auto" && model.config.mtp_layer) config_only.speculative = "mtp";
  model.drafts = open_draft_source(model, config_only);
  LoadOptions one_token = config_only;
  one_token.max_num_seqs = one_token.max_num_batched_tokens = 1;
  std::set<std::string> decoding;
  Precompiled result = CompileTarget(architecture)
                           .compile(
                               [&](GpuDevice& gpu) {
                                 const PlacedModel decode_only(model, gpu, one_token, std::nullopt);
                                 for (const Kernel& kernel : gpu.noted_kernels()) decoding.insert(kernel.key());
                                 const PlacedModel any_step(model, gpu, options, std::nullopt);
                                 if (model.config.first<MoeSpec>() != nullptr) {
                                   const std::vector<int64_t> one_each(model.config.num_layers(), 1);
                                   const PlacedModel offloaded(model, gpu, options,
                                                               Placement{.card_experts = one_each, .streams = true});
                                 }
                               },
                               options.progress);
  for (KernelReport& report : result.kernels) report.decodes = decoding.contains(report.kernel.key());
  return result;
}

}  // namespace anywarp
