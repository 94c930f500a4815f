#pragma once

#include "device/gpu/compiler.h"
#include "device/gpu/vendor.h"

namespace anywarp {

// Where a vendor's files are looked for: only in ANYWARP_<VENDOR>_ROOT if that is set. Otherwise, in turn, in
// ANYWARP_LIBRARY_PATH, its wheels beside this library, the roots that its variables name, the root of its `driver`,
// its usual roots, and the loader's own path.
class Toolkit {
 public:
  explicit Toolkit(const Vendor& vendor, const fs::path& driver = {});

  const std::vector<fs::path>& folders() const { return folders_; }
  std::string places() const;  // for a message

  // The first of `names` in each place that has one.
  std::vector<fs::path> libraries(const std::vector<std::string>& names) const;
  std::optional<fs::path> library(const std::vector<std::string>& names) const;

  // The ways to compile for a card that are installed, best first. Throws if there is none.
  std::vector<Toolchain> toolchains(const CardFacts& card) const;

 private:
  bool owns(const fs::path& file) const;
  std::vector<fs::path> in_folders(const std::vector<std::string>& names) const;
  std::optional<fs::path> from_loader(const std::vector<std::string>& names) const;
  std::optional<Toolchain> toolchain(const CompilerRoute& route) const;

  const Vendor& vendor_;
  bool pinned_ = false;
  std::vector<fs::path> roots_;
  std::vector<fs::path> folders_;
};

}  // namespace anywarp
