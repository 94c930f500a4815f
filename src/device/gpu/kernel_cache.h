#pragma once

#include <optional>
#include <string>

#include "core/system.h"

namespace anywarp {

// Compiled kernels on disk, in ANYWARP_CACHE_DIR or the user's cache folder. Safe across threads and processes.
// A damaged entry is a miss. So is one that another user could have written, since it is code that will run here.
// A folder that cannot be used costs only time.
class KernelCache {
 public:
  KernelCache();

  // `key` is everything that the binary depends on, the source included.
  std::optional<std::string> find(const std::string& key) const;
  void store(const std::string& key, const std::string& binary) const;

  // The file that belongs to `key`; empty if the folder is not safe to use.
  fs::path path_of(const std::string& key) const;

 private:
  fs::path folder_;  // empty if there is no home
};

}  // namespace anywarp
