#include "device/gpu/shared_library.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <set>

#include "core/error.h"

namespace anywarp {
namespace {

// The loader's message begins with the name of the file that it missed.
void* open_with_needs(const std::string& name, const std::vector<fs::path>& folders, int mode,
                      std::set<std::string>& tried) {
  while (true) {
    if (void* handle = dlopen(name.c_str(), mode)) return handle;
    const std::string reason = dlerror();
    const std::string missing = reason.substr(0, reason.find(": "));
    std::error_code ignored;
    const auto holder =
        std::ranges::find_if(folders, [&](const fs::path& folder) { return fs::exists(folder / missing, ignored); });
    if (missing.starts_with('/') || holder == folders.end() || !tried.insert(missing).second)
      throw Error(Status::kDevice, "Cannot open {}: {}.", name, reason);
    open_with_needs(*holder / missing, folders, RTLD_LAZY | RTLD_LOCAL, tried);
  }
}

}  // namespace

SharedLibrary::SharedLibrary(const std::string& name, const std::vector<fs::path>& folders, bool global) {
  std::set<std::string> tried;
  handle_ = open_with_needs(name, folders, RTLD_NOW | (global ? RTLD_GLOBAL : RTLD_LOCAL), tried);
}

fs::path SharedLibrary::path() const {
  link_map* object = nullptr;
  dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&object));
  return fs::absolute(object->l_name);
}

void* SharedLibrary::find(const std::string& symbol) const {
  if (symbol.empty()) return nullptr;
  void* found = dlsym(handle_, symbol.c_str());
  return found == nullptr && symbol.ends_with("_v2") ? find(symbol.substr(0, symbol.size() - 3)) : found;
}

}  // namespace anywarp
