#pragma once

#include "device/gpu/compiler.h"
#include "device/gpu/vendor.h"

namespace anywarp {

// Where a vendor's files are looked for: only in ANYWARP_<VENDOR>_ROOT if that is set. Otherwise, in turn, in
// ANYWARP_LIBRARY_PATH, its wheels beside this library, the root of its `driver`, the roots that its variables name,
// its usual roots, and the loader's own path.
class Toolkit {
 public:
  explicit Toolkit(const Vendor& vendor, const fs::path& driver = {});

  const std::vector<fs::path>& folders() const { return folders_; }
  std::string places() const;  // for a message

  // The driver library of each place that has one. One that is in the process already comes first, since a second
  // runtime would not know the first one's streams and memory.
  std::vector<fs::path> drivers() const;

  // The first of `names` in the first place that has one.
  std::optional<fs::path> library(const std::vector<std::string>& names, bool prefer_loaded = false) const;

  // The ways to compile for a card that are installed, best first. Throws if there is none.
  std::vector<Toolchain> toolchains(const CardFacts& card) const;

 private:
  bool owns(const fs::path& file) const;
  std::vector<fs::path> libraries(const std::vector<std::string>& names, bool prefer_loaded, bool own_thread) const;
  std::vector<fs::path> compiler_libraries(const std::vector<std::string>& names) const;
  std::vector<Toolchain> toolchains(const CompilerRoute& route) const;
  Toolchain toolchain(const CompilerRoute& route, const fs::path& compiler, const fs::path& root,
                      const std::vector<std::vector<std::string>>& steps) const;

  const Vendor& vendor_;
  bool pinned_ = false;
  std::vector<fs::path> roots_;
  std::vector<fs::path> folders_;
};

}  // namespace anywarp
