#pragma once

#include <string>
#include <vector>

#include "core/system.h"

namespace anywarp {

struct LoadMode {
  bool global = false;      // its symbols serve libraries that are opened later
  bool own_thread = false;  // its exit handlers must run on the thread that loaded it
};

// Never closed: some runtimes crash in their exit handlers afterwards.
class SharedLibrary {
 public:
  // Libraries that it needs, and that the loader cannot find, are taken from `folders`. Throws with the loader's
  // reason.
  explicit SharedLibrary(const std::string& name, const std::vector<fs::path>& folders = {}, LoadMode mode = {});

  // The file of a library that is in the process already, by its name or soname.
  static std::optional<fs::path> loaded(const std::string& name);

  // LD_LIBRARY_PATH and the system's own folders.
  static std::vector<fs::path> loader_folders();

  fs::path path() const;
  void* find(const std::string& symbol) const;  // null if it is absent

 private:
  void* handle_;
};

}  // namespace anywarp
