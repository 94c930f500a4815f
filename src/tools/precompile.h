// Compiling a model's kernels for a card that need not be there.
#pragma once

#include "device/vendors/vendors.h"
#include "runtime/loaded_model.h"

namespace anywarp {

// What the compiler does not tell is absent.
struct KernelReport {
  Kernel kernel;
  bool decodes = false;  // runs in a step of one token
  std::optional<int> registers;
  std::optional<int> spill_bytes;  // per thread
  int shared_bytes = 0;
};

struct Precompiled {
  Target target;
  fs::path compiler;
  std::vector<KernelReport> kernels;
  int compiled = 0;  // the others were in the cache
};

// A device that can only compile, with the first installed compiler that builds the card's proof.
class CompileTarget {
 public:
  explicit CompileTarget(const std::string& architecture);

  // Calls `dry_run` with the device, once with its vendor's BLAS and once without, and compiles what it asked for.
  // `progress` hears kernels done and in all, and may throw to give up.
  Precompiled compile(const std::function<void(GpuDevice&)>& dry_run, const Weights::Progress& progress) const;
  Precompiled compile(const std::vector<Kernel>& kernels, const Weights::Progress& progress) const;

  const Target& target() const { return target_; }

 private:
  const Vendor* vendor_ = nullptr;
  Target target_;
  Toolchain toolchain_;
};

// Reads only the config. `options.device` and the memory settings do not matter.
Precompiled precompile(const fs::path& path, const std::string& architecture, const LoadOptions& options);

}  // namespace anywarp
