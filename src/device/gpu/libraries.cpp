#include "device/gpu/libraries.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>

#include "core/error.h"

namespace anywarp {
namespace {

std::vector<fs::path> search_folders(const Vendor& vendor) {
  std::vector<fs::path> folders;
  for (const std::string& folder : split(environment("ANYWARP_LIBRARY_PATH").value_or(""), ':'))
    folders.push_back(fs::absolute(folder));

  // This library lies in site-packages/anywarp/lib.
  std::error_code ignored;
  const fs::path wheels = library_folder().parent_path().parent_path() / vendor.wheel_folder;
  const auto first_wheel = std::ssize(folders);
  for (const fs::directory_entry& wheel : fs::directory_iterator(wheels, ignored))
    folders.push_back(wheel.path() / "lib");
  std::sort(folders.begin() + first_wheel, folders.end());

  std::vector<fs::path> roots;
  for (const char* variable : vendor.root_variables) {
    if (const auto root = environment(variable)) roots.push_back(fs::absolute(*root));
  }
  roots.insert(roots.end(), vendor.roots.begin(), vendor.roots.end());
  for (const fs::path& root : roots) folders.insert(folders.end(), {root / "lib64", root / "lib"});
  return folders;
}

fs::path find_helper() {
  if (const auto helper = find_program(library_folder() / "anywarp-compile")) return *helper;
  throw Error(Status::kDevice, "The program anywarp-compile is missing from {}, or may not be run. Reinstall anywarp.",
              library_folder().string());
}

}  // namespace

SharedLibrary::SharedLibrary(const std::string& name) : handle_(dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ == nullptr) throw Error(Status::kDevice, "{}.", dlerror());
}

fs::path SharedLibrary::path() const {
  link_map* object = nullptr;
  dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&object));
  return fs::absolute(object->l_name);
}

void* SharedLibrary::find(const char* symbol) const { return symbol == nullptr ? nullptr : dlsym(handle_, symbol); }

std::optional<fs::path> find_library(const Vendor& vendor, const std::vector<std::string>& names) {
  std::error_code ignored;
  for (const fs::path& folder : search_folders(vendor)) {
    for (const std::string& name : names) {
      if (fs::is_regular_file(folder / name, ignored)) return folder / name;
    }
  }
  for (const std::string& name : names) {
    if (dlopen(name.c_str(), RTLD_LAZY | RTLD_LOCAL) != nullptr) return SharedLibrary(name).path();
  }
  return std::nullopt;
}

Toolchain find_toolchain(const Vendor& vendor, const CardFacts& card) {
  const CompilerDescription& compiler = vendor.compiler;
  const std::vector<std::string> names = compiler.libraries(card);
  const std::optional<fs::path> library = find_library(vendor, names);
  if (!library)
    throw Error(Status::kDevice, "No kernel compiler was found ({}). {}", join(names, " or "), compiler.hint);

  std::vector<std::string> head = {find_helper(), *library, compiler.prefix, compiler.product};
  std::vector<std::string> options = compiler.options;
  options.push_back(compiler.architecture_option + vendor.architecture(card));
  return {.compiler = *library,
          .source = [](const Kernel& kernel, const Target& target) { return kernel.source(target); },
          .command =
              [=](const fs::path& source, const fs::path& binary) {
                // The compiler opens its companion libraries by bare name.
                Command command{head, library->parent_path()};
                command.arguments.insert(command.arguments.end(), {source, binary});
                command.arguments.insert(command.arguments.end(), options.begin(), options.end());
                return command;
              }};
}

}  // namespace anywarp
