#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <vector>

#include "device/gpu/kernel.h"
#include "device/gpu/kernel_cache.h"
#include "device/gpu/process.h"

namespace anywarp {

// How one compiler turns source into a binary. It always runs in a child process, as compilers crash and hang.
struct Toolchain {
  fs::path compiler;  // a library or a program; its name and size tell one build from another
  std::function<std::string(const Kernel&, const Target&)> source;
  std::function<std::vector<Command>(const fs::path& source, const fs::path& binary)> commands;  // run in turn
  std::string source_name = "kernel.cpp";
  std::pair<std::string, std::string> group_matrix_option;  // as in CompilerRoute
  std::vector<fs::path> companions;  // other files that do part of its work; they count as `compiler` does
};

class Compiler {
 public:
  Compiler(Toolchain toolchain, Target target);

  // A binary for each kernel: from the cache, else compiled, several at a time. Stops early if `abandon` is set.
  std::vector<std::string> build(const std::vector<Kernel>& kernels, const std::atomic<bool>& abandon = false);

  // The same, but a kernel that fails only gets an empty binary.
  std::vector<std::string> try_to_build(const std::vector<Kernel>& kernels, const std::atomic<bool>& abandon);

  // What the compiler said of a kernel.
  std::string messages(const Kernel& kernel) { return build(kernel, toolchain_.source(kernel, target_)).messages; }

  const fs::path& path() const { return toolchain_.compiler; }
  // Everything that a kernel's binary depends on.
  std::string key(const Kernel& kernel) const { return identity_ + toolchain_.source(kernel, target_); }
  int compiled() const { return compiled_; }
  int cached() const { return cached_; }

 private:
  struct Built {
    std::string messages;
    std::string binary;
  };

  Built build(const Kernel& kernel, const std::string& source);
  Built compile(const Kernel& kernel, const std::string& source) const;

  Toolchain toolchain_;
  Target target_;
  std::string identity_;  // all of a cache key but the source
  double limit_seconds_;
  KernelCache cache_;
  std::atomic<int> compiled_ = 0;
  std::atomic<int> cached_ = 0;
};

}  // namespace anywarp
