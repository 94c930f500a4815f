#include "device/gpu/toolkit.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "core/error.h"
#include "core/log.h"
#include "device/gpu/shared_library.h"

namespace anywarp {
namespace {

// The files and folders whose path starts with `start`, the highest version first.
std::vector<fs::path> starting_with(const fs::path& start) {
  std::error_code ignored;
  std::vector<fs::path> entries(fs::directory_iterator(start.parent_path(), ignored), {});
  std::erase_if(entries, [&](const fs::path& entry) { return !entry.string().starts_with(start.string()); });
  std::ranges::sort(entries, [](const fs::path& a, const fs::path& b) { return strverscmp(a.c_str(), b.c_str()) > 0; });
  return entries;
}

void add_once(std::vector<fs::path>& paths, const fs::path& path) {
  if (std::ranges::count(paths, path) == 0) paths.push_back(path);
}

std::string root_variable(const Vendor& vendor) {
  std::string name = "ANYWARP_" + vendor.name + "_ROOT";
  for (char& letter : name) letter = static_cast<char>(std::toupper(letter));
  return name;
}

// Of <root>/lib/<file>, or of <root>/<inner root>/lib/<file>.
fs::path root_of_library(const Vendor& vendor, const fs::path& library) {
  const fs::path root = library.parent_path().parent_path();
  return root.filename() == vendor.inner_root ? root.parent_path() : root;
}

std::vector<fs::path> usual_roots(const Vendor& vendor, const fs::path& driver) {
  std::vector<fs::path> roots;
  const auto add_root_of = [&](const fs::path& file) {
    const fs::path root = root_of_library(vendor, file);
    // The system's own compilers are not the vendor's.
    if (root != "/" && root != "/usr" && root != "/lib" && root != "/usr/lib") add_once(roots, root);
  };
  if (!driver.empty()) add_root_of(driver);
  for (const char* variable : vendor.root_variables) {
    if (const auto root = environment(variable)) add_once(roots, fs::absolute(*root));
  }
  if (const auto locator = find_program(vendor.locator)) add_root_of(fs::canonical(*locator));
  for (const fs::path& root : vendor.roots) {
    add_once(roots, root);
    for (const fs::path& twin : starting_with(root.string() + '-')) add_once(roots, twin);
  }
  return roots;
}

std::vector<fs::path> with_packages(const Vendor& vendor, const std::vector<fs::path>& roots) {
  std::vector<fs::path> all;
  for (const fs::path& root : roots) {
    add_once(all, root);
    if (vendor.packages.empty()) continue;
    for (const fs::path& package : starting_with(root / vendor.packages)) add_once(all, package);
  }
  return all;
}

std::vector<fs::path> companions_of(const CompilerRoute& route, const fs::path& compiler) {
  std::vector<fs::path> companions;
  for (const std::string& name : route.companions) {
    for (const fs::path& file : starting_with(compiler.parent_path() / name)) {
      std::error_code ignored;
      add_once(companions, fs::canonical(file, ignored));
    }
  }
  return companions;
}

fs::path find_helper() {
  if (const auto helper = find_program(library_folder() / "anywarp-compile")) return *helper;
  throw Error(Status::kDevice, "The program anywarp-compile is missing from {}, or may not be run. Reinstall anywarp.",
              library_folder().string());
}

// No argument has two places to fill, so a path with braces in it stays as it is.
std::string filled(std::string argument, const fs::path& root, const fs::path& source, const fs::path& binary) {
  for (const auto& [mark, path] :
       {std::pair{std::string_view("{root}"), &root}, {"{source}", &source}, {"{binary}", &binary}}) {
    if (const size_t at = argument.find(mark); at != std::string::npos) return argument.replace(at, mark.size(), *path);
  }
  return argument;
}

}  // namespace

Toolkit::Toolkit(const Vendor& vendor, const fs::path& driver) : vendor_(vendor) {
  if (const auto root = environment(root_variable(vendor).c_str())) {
    pinned_ = true;
    roots_ = {fs::absolute(*root)};
  } else {
    roots_ = usual_roots(vendor, driver);
    for (const std::string& folder : split(environment("ANYWARP_LIBRARY_PATH").value_or(""), ':'))
      add_once(folders_, fs::absolute(folder));
    if (!vendor.wheels.empty()) {  // this library lies in site-packages/anywarp/lib
      for (const fs::path& wheel : starting_with(library_folder().parent_path().parent_path() / vendor.wheels))
        add_once(folders_, wheel / "lib");
    }
  }
  roots_ = with_packages(vendor, roots_);
  for (const fs::path& root : roots_) {
    for (const fs::path& folder : vendor.library_folders) add_once(folders_, root / folder);
  }
}

std::string Toolkit::places() const {
  std::vector<std::string> places(roots_.begin(), roots_.end());
  if (pinned_) return format("{}, which {} names", places[0], root_variable(vendor_));
  if (environment("ANYWARP_LIBRARY_PATH")) places.emplace_back("ANYWARP_LIBRARY_PATH");
  return join(places) + " or the loader's path";
}

bool Toolkit::owns(const fs::path& file) const {
  std::error_code ignored;
  return fs::is_regular_file(file, ignored) && (vendor_.owns_file == nullptr || vendor_.owns_file(file));
}

std::vector<fs::path> Toolkit::libraries(const std::vector<std::string>& names, bool prefer_loaded,
                                         bool own_thread) const {
  std::vector<fs::path> found;
  for (const std::string& name : names) {
    const std::optional<fs::path> path = prefer_loaded && !pinned_ ? SharedLibrary::loaded(name) : std::nullopt;
    if (path && owns(*path)) add_once(found, *path);
  }
  for (const fs::path& folder : folders_) {
    const auto name = std::ranges::find_if(names, [&](const std::string& one) { return owns(folder / one); });
    if (name != names.end()) add_once(found, folder / *name);
  }
  // Asking the loader opens the library, and two runtimes of one vendor do not share a process well.
  for (auto name = names.begin(); found.empty() && !pinned_ && name != names.end(); ++name) {
    try {
      if (const fs::path path = SharedLibrary(*name, {}, {.own_thread = own_thread}).path(); owns(path))
        found.push_back(path);
    } catch (const Error& error) {
      log(LogLevel::kDebug, "{}", error.what());
    }
  }
  return found;
}

std::vector<fs::path> Toolkit::drivers() const {
  return libraries(vendor_.driver_libraries, /*prefer_loaded=*/true, vendor_.driver_needs_thread);
}

std::optional<fs::path> Toolkit::library(const std::vector<std::string>& names, bool prefer_loaded) const {
  const std::vector<fs::path> found = libraries(names, prefer_loaded, /*own_thread=*/false);
  return found.empty() ? std::nullopt : std::optional(found[0]);
}

// Every build that is installed: an old one may not know the card, and a new one may have dropped it.
std::vector<fs::path> Toolkit::compiler_libraries(const std::vector<std::string>& names) const {
  std::vector<fs::path> folders = folders_;
  if (!pinned_) std::ranges::copy(SharedLibrary::loader_folders(), std::back_inserter(folders));
  std::vector<fs::path> found;
  std::set<fs::path> files;
  for (const fs::path& folder : folders) {
    for (const std::string& name : names) {
      if (owns(folder / name) && files.insert(fs::canonical(folder / name)).second) found.push_back(folder / name);
    }
  }
  return found.empty() ? libraries(names, /*prefer_loaded=*/false, vendor_.driver_needs_thread) : found;
}

std::vector<Toolchain> Toolkit::toolchains(const CompilerRoute& route) const {
  std::vector<Toolchain> found;
  for (const fs::path& library : compiler_libraries(route.libraries)) {
    std::vector<std::string> step = {find_helper(), library, route.prefix, route.product, "{source}", "{binary}"};
    step.insert(step.end(), route.options.begin(), route.options.end());
    found.push_back(toolchain(route, library, root_of_library(vendor_, library), {step}));
    found.back().companions = companions_of(route, library);
  }
  std::vector<std::vector<std::string>> steps = route.programs;
  const auto root = std::ranges::find_if(roots_, [&](const fs::path& candidate) {
    return std::ranges::all_of(steps, [&](const auto& step) { return owns(candidate / step[0]); });
  });
  if (steps.empty() || root == roots_.end()) return found;
  for (std::vector<std::string>& step : steps) step[0] = *root / step[0];
  found.push_back(toolchain(route, steps[0][0], *root, steps));
  for (size_t i = 1; i < steps.size(); ++i) found.back().companions.emplace_back(steps[i][0]);
  return found;
}

Toolchain Toolkit::toolchain(const CompilerRoute& route, const fs::path& compiler, const fs::path& root,
                             const std::vector<std::vector<std::string>>& steps) const {
  // A compiler opens its companions by bare name, and finds its device libraries by the vendor's variable.
  Command surroundings{.library_folders = {compiler.parent_path()}, .variables = {{vendor_.root_variables[0], root}}};
  for (const fs::path& folder : vendor_.library_folders) surroundings.library_folders.push_back(root / folder);
  return Toolchain{
      .compiler = compiler,
      .source = [first_line = route.first_line](const Kernel& kernel,
                                                const Target& target) { return kernel.source(target, first_line); },
      .commands =
          [=](const fs::path& source, const fs::path& binary) {
            std::vector<Command> commands;
            for (const std::vector<std::string>& step : steps) {
              Command& command = commands.emplace_back(surroundings);
              for (const std::string& argument : step)
                command.arguments.push_back(argument.starts_with('/') ? argument
                                                                      : filled(argument, root, source, binary));
            }
            return commands;
          },
      .source_name = route.source_name,
      .group_matrix_option = route.group_matrix_option};
}

std::vector<Toolchain> Toolkit::toolchains(const CardFacts& card) const {
  std::vector<Toolchain> found;
  std::vector<std::string> wanted;
  for (const CompilerRoute& route : vendor_.compilers(card)) {
    std::ranges::move(toolchains(route), std::back_inserter(found));
    const std::string name = route.programs.empty() ? join(route.libraries, " or ") : route.programs[0][0];
    if (std::ranges::count(wanted, name) == 0) wanted.push_back(name);
  }
  if (found.empty())
    throw Error(Status::kDevice, "No kernel compiler was found: there is no {} in {}. {}", join(wanted, " or "),
                places(), vendor_.compiler_hint);
  return found;
}

}  // namespace anywarp
