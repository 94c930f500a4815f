// Finding and opening a vendor's libraries.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/system.h"
#include "device/gpu/compiler.h"
#include "device/gpu/vendor.h"

namespace anywarp {

// Never closed: some runtimes crash in their exit handlers afterwards.
class SharedLibrary {
 public:
  // Throws with the loader's reason.
  explicit SharedLibrary(const std::string& name);

  fs::path path() const;
  void* find(const char* symbol) const;  // null if it is absent, or if `symbol` is null

 private:
  void* handle_;
};

// The first of `names` in, by priority: ANYWARP_LIBRARY_PATH, the vendor's wheels beside this library, the vendor's
// toolkit, and the loader's own path.
std::optional<fs::path> find_library(const Vendor& vendor, const std::vector<std::string>& names);

// The vendor's run-time compiler for a card, driven by the helper program. Throws if either is missing.
Toolchain find_toolchain(const Vendor& vendor, const CardFacts& card);

}  // namespace anywarp
