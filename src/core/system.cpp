#include "core/system.h"

#include <dlfcn.h>
#include <link.h>

#include <cstdlib>
#include <fstream>
#include <random>

#include "core/error.h"

namespace anywarp {

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::optional<std::string> read_file(const fs::path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) return std::nullopt;
  std::ostringstream content;
  content << file.rdbuf();
  return content.str();
}

bool write_file_atomically(const fs::path& path, std::string_view content) {
  const fs::path draft = format("{}.{}.tmp", path.string(), std::random_device()());
  std::ofstream file(draft, std::ios::binary);
  file.write(content.data(), static_cast<std::streamsize>(content.size()));
  file.close();
  std::error_code failure;
  if (file) fs::rename(draft, path, failure);
  if (file && !failure) return true;
  fs::remove(draft, failure);
  return false;
}

std::string system_message(int code) { return std::generic_category().message(code); }

namespace {

fs::path find_library_folder() {
  Dl_info info{};
  link_map* object = nullptr;
  dladdr1(reinterpret_cast<void*>(&library_folder), &info, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP);
  const bool in_program = object == nullptr || *object->l_name == '\0';
  std::error_code ignored;
  return fs::canonical(in_program ? "/proc/self/exe" : object->l_name, ignored).parent_path();
}

// Found at load: the loader's name for the library may be relative, and the process may change folder later.
// NOLINTNEXTLINE(bugprone-throwing-static-initialization): only if memory runs out
const fs::path& kLibraryFolder = *new fs::path(find_library_folder());

}  // namespace

fs::path library_folder() { return kLibraryFolder; }

TemporaryFolder::TemporaryFolder() {
  const std::string parent = environment("TMPDIR").value_or("/tmp");
  std::string name = (fs::absolute(parent) / "anywarp-XXXXXX").string();
  if (mkdtemp(name.data()) == nullptr)
    throw Error(Status::kDevice, "Cannot make a temporary folder in {}: {}. Set TMPDIR to a writable folder.", parent,
                system_message(errno));
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace anywarp
