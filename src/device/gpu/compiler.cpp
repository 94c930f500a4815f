#include "device/gpu/compiler.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <fstream>
#include <map>
#include <mutex>

#include "core/error.h"
#include "core/log.h"
#include "device/cpu/host.h"
#include "device/cpu/thread_pool.h"
#include "device/gpu/private_files.h"

namespace anywarp {
namespace {

constexpr int kMaxJobs = 16;
constexpr size_t kMaxOutput = 4000;

int jobs_for(const std::vector<Kernel>& kernels) {
  return std::min({default_threads().threads, kMaxJobs, static_cast<int>(kernels.size())});
}

double time_limit() {
  const std::string text = environment("ANYWARP_COMPILE_TIMEOUT").value_or("300");
  double seconds = 0;
  const std::from_chars_result parsed = std::from_chars(text.data(), text.data() + text.size(), seconds);
  require(parsed.ptr == text.data() + text.size() && seconds > 0,
          "ANYWARP_COMPILE_TIMEOUT is '{}'. Give a number of seconds above 0.", text);
  return seconds;
}

// Files count by name and size, and without their folders, so that moving an installation keeps its cache. A script,
// such as hipcc, says nothing of the compiler behind it, so its place and age count too.
std::string identity_of(const Toolchain& toolchain, const Target& target) {
  if (toolchain.compiler.empty()) return {};  // of a card that is only planned for
  const fs::path compiler = fs::canonical(toolchain.compiler);
  std::string identity =
      format("{} {} {} {}", target.vendor, target.architecture, compiler.filename().string(), fs::file_size(compiler));
  for (const fs::path& companion : toolchain.companions) {
    std::error_code ignored;
    identity += format(" {} {}", companion.filename().string(), fs::file_size(companion, ignored));
  }
  if (std::ifstream(compiler).peek() == '#')
    identity += format(" {} {}", compiler.string(), fs::last_write_time(compiler).time_since_epoch().count());
  for (const Command& command : toolchain.commands("source", "binary")) {
    for (const std::string& argument : command.arguments) identity += ' ' + fs::path(argument).filename().string();
  }
  return identity + '\n';
}

}  // namespace

Compiler::Compiler(Toolchain toolchain, Target target)
    : toolchain_(std::move(toolchain)),
      target_(std::move(target)),
      identity_(identity_of(toolchain_, target_)),
      limit_seconds_(time_limit()) {}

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
  ThreadPool jobs(jobs_for(kernels));
  jobs.run(std::ssize(kernels), [&](int64_t i, int) {
    if (failed || abandon || first_with_source.at(sources[i]) != static_cast<size_t>(i)) return;
    try {
      binaries[i] = build(kernels[i], sources[i]).binary;
    } catch (...) {
      failed = true;
      throw;
    }
  });
  for (size_t i = 0; i < kernels.size(); ++i) binaries[i] = binaries[first_with_source.at(sources[i])];
  return binaries;
}

std::vector<std::string> Compiler::try_to_build(const std::vector<Kernel>& kernels, const std::atomic<bool>& abandon) {
  std::vector<std::string> binaries(kernels.size());
  ThreadPool(jobs_for(kernels)).run(std::ssize(kernels), [&](int64_t i, int) {
    try {
      if (!abandon) binaries[i] = build(kernels[i], toolchain_.source(kernels[i], target_)).binary;
    } catch (const Error& error) {
      log(LogLevel::kDebug, "{}", error.what());
    }
  });
  return binaries;
}

// The cache holds the messages, a zero byte, and the binary.
Compiler::Built Compiler::build(const Kernel& kernel, const std::string& source) {
  const std::string key = identity_ + source;
  // The ranks of a model want the same kernels at the same time. One compiles, and the others find its entry.
  static std::array<std::mutex, 1024> turns;
  const std::lock_guard turn(turns[std::hash<std::string>()(key) % turns.size()]);
  if (const std::optional<std::string> entry = cache_.find(key)) {
    ++cached_;
    return {entry->substr(0, entry->find('\0')), entry->substr(entry->find('\0') + 1)};
  }
  const Stopwatch clock;
  Built built = compile(kernel, source);
  log(LogLevel::kDebug, "Compiled {} for {} in {} s.", kernel.entry(), target_.architecture, clock.seconds());
  std::erase(built.messages, '\0');
  cache_.store(key, built.messages + '\0' + built.binary);
  ++compiled_;
  return built;
}

Compiler::Built Compiler::compile(const Kernel& kernel, const std::string& source) const {
  const PrivateFolder folder;
  const fs::path source_path = folder.path() / toolchain_.source_name;
  const fs::path binary_path = folder.path() / "kernel.bin";
  if (!write_file_atomically(source_path, source))
    throw Error(Status::kDevice, "Cannot write to {}. Free some space there, or set TMPDIR.", folder.path().string());
  Built built;
  const auto fail = [&](std::string_view how) {
    if (kernel.is_users() && built.messages.find("error") != std::string::npos)
      throw Error(Status::kInvalidArgument, "The kernel does not compile for {}:\n{}", target_.architecture,
                  built.messages.substr(0, kMaxOutput));
    throw Error(Status::kDevice, "Compiling the kernel {} for {} with {} {}. Try a newer toolkit, or --device cpu.\n{}",
                kernel.entry(), target_.architecture, toolchain_.compiler.string(), how,
                built.messages.substr(0, kMaxOutput));
  };
  for (Command& command : toolchain_.commands(source_path, binary_path)) {
    if (const auto& [usual, needed] = toolchain_.group_matrix_option; kernel.uses_group_matrix())
      std::ranges::replace(command.arguments, usual, needed);
    command.variables["TMPDIR"] = folder.path();  // for the compiler's own files
    const Outcome outcome = run_process(command, folder.path(), limit_seconds_);
    built.messages += outcome.output;
    if (!outcome.failure.empty()) fail(outcome.failure);
  }
  built.binary = read_file(binary_path).value_or("");
  if (built.binary.empty()) fail("gave no output");
  return built;
}

}  // namespace anywarp
