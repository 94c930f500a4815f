#include "device/gpu/compiler.h"

#include <algorithm>
#include <map>

#include "core/error.h"
#include "core/log.h"
#include "device/cpu/host.h"
#include "device/cpu/thread_pool.h"

namespace anywarp {
namespace {

constexpr double kLimitSeconds = 300;
constexpr int kMaxJobs = 16;
constexpr size_t kMaxOutput = 4000;

std::string identity_of(const Toolchain& toolchain, const Target& target) {
  const fs::path compiler = fs::canonical(toolchain.compiler);
  std::string identity =
      format("{} {} {} {}", target.vendor, target.architecture, compiler.filename().string(), fs::file_size(compiler));
  // Without their folders, so that moving an installation keeps its cache.
  for (const std::string& argument : toolchain.command("source", "binary").arguments)
    identity += ' ' + (argument.starts_with('/') ? fs::path(argument).filename().string() : argument);
  return identity + '\n';
}

}  // namespace

Compiler::Compiler(Toolchain toolchain, Target target)
    : toolchain_(std::move(toolchain)), target_(std::move(target)), identity_(identity_of(toolchain_, target_)) {}

std::vector<std::string> Compiler::build(const std::vector<Kernel>& kernels, const std::atomic<bool>& abandon) {
  // The entries of one file share a source, and so a binary.
  std::map<std::string, size_t> first_with_source;
  std::vector<std::string> sources;
  for (const Kernel& kernel : kernels) {
    sources.push_back(toolchain_.source(kernel, target_));
    first_with_source.emplace(sources.back(), sources.size() - 1);
  }
  std::vector<std::string> binaries(kernels.size());
  std::atomic<bool> failed = false;
  ThreadPool jobs(std::min({default_threads().threads, kMaxJobs, static_cast<int>(kernels.size())}));
  jobs.run(std::ssize(kernels), [&](int64_t i, int) {
    if (failed || abandon || first_with_source.at(sources[i]) != static_cast<size_t>(i)) return;
    try {
      binaries[i] = build(kernels[i], sources[i]);
    } catch (...) {
      failed = true;
      throw;
    }
  });
  for (size_t i = 0; i < kernels.size(); ++i) binaries[i] = binaries[first_with_source.at(sources[i])];
  return binaries;
}

std::string Compiler::build(const Kernel& kernel, const std::string& source) {
  const std::string key = identity_ + source;
  if (std::optional<std::string> binary = cache_.find(key)) {
    ++cached_;
    return std::move(*binary);
  }
  const Stopwatch clock;
  std::string binary = compile(kernel, source);
  log(LogLevel::kDebug, "Compiled {} for {} in {} s.", kernel.entry(), target_.architecture, clock.seconds());
  cache_.store(key, binary);
  ++compiled_;
  return binary;
}

std::string Compiler::compile(const Kernel& kernel, const std::string& source) const {
  const TemporaryFolder folder;
  const fs::path source_path = folder.path() / "kernel.cpp";
  const fs::path binary_path = folder.path() / "kernel.bin";
  if (!write_file_atomically(source_path, source))
    throw Error(Status::kDevice, "Cannot write to {}. Free some space there, or set TMPDIR.", folder.path().string());
  const Outcome outcome = run_process(toolchain_.command(source_path, binary_path), folder.path(), kLimitSeconds);
  std::string binary = read_file(binary_path).value_or("");
  if (!outcome.failure.empty() || binary.empty())
    throw Error(Status::kDevice, "Compiling the kernel {} for {} with {} {}. Try a newer toolkit, or --device cpu.\n{}",
                kernel.entry(), target_.architecture, toolchain_.compiler.string(),
                outcome.failure.empty() ? "gave no output" : outcome.failure, outcome.output.substr(0, kMaxOutput));
  return binary;
}

}  // namespace anywarp
