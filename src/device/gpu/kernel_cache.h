#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "core/system.h"

namespace anywarp {

// Compiled kernels on disk, in ANYWARP_CACHE_DIR or the user's cache folder. Safe across threads and processes.
// A damaged entry is a miss, and a folder that cannot be written costs only time.
class KernelCache {
 public:
  KernelCache();

  // `key` is everything that the binary depends on, the source included.
  std::optional<std::string> find(const std::string& key) const;
  void store(const std::string& key, const std::string& binary);

 private:
  fs::path path_of(const std::string& key) const;

  fs::path folder_;  // empty if there is no home
  std::atomic<bool> warned_ = false;
};

}  // namespace anywarp
