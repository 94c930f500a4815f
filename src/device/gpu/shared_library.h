#pragma once

#include <string>
#include <vector>

#include "core/system.h"

namespace anywarp {

// Never closed: some runtimes crash in their exit handlers afterwards.
class SharedLibrary {
 public:
  // Libraries that it needs, and that the loader cannot find, are taken from `folders`. Throws with the loader's
  // reason.
  explicit SharedLibrary(const std::string& name, const std::vector<fs::path>& folders = {}, bool global = false);

  fs::path path() const;
  void* find(const std::string& symbol) const;  // null if it is absent

 private:
  void* handle_;
};

}  // namespace anywarp
