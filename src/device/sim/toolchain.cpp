#include "device/sim/toolchain.h"

#include "core/error.h"

namespace anywarp::sim {
namespace {

fs::path find_host_compiler() {
  const std::optional<std::string> chosen = environment("ANYWARP_SIM_CXX");
  const std::vector<std::string> names = chosen ? std::vector{*chosen} : std::vector<std::string>{"g++", "c++"};
  for (const std::string& name : names) {
    if (const std::optional<fs::path> program = find_program(name)) return *program;
  }
  throw Error(Status::kDevice,
              "The simulator needs a C++ compiler, and found no {}. Install g++, or set ANYWARP_SIM_CXX.",
              join(names, " or "));
}

constexpr std::string_view kExports = R"(
namespace anywarp {
__thread Vector aw_dynamic_shared[{} / sizeof(Vector) + 1];
#pragma GCC visibility push(default)
extern "C" void {}(sim::Thread* thread, const void* arguments) { sim::enter({}, thread, arguments); }
extern "C" void {}(int byte) { __builtin_memset(aw_dynamic_shared, byte, sizeof aw_dynamic_shared); }
#pragma GCC visibility pop
}
)";

}  // namespace

Toolchain host_toolchain(const Profile& profile) {
  const fs::path compiler = find_host_compiler();
  return {
      .compiler = compiler,
      .source =
          [preamble = format("#include \"{}\"", profile.builtins)](const Kernel& kernel, const Target& target) {
            return kernel.source(target, preamble) +
                   format(kExports, kernel.shared_bytes(), kEntrySymbol, kernel.entry(), kPoisonSymbol);
          },
      .commands =
          [compiler](const fs::path& source, const fs::path& binary) {
            return std::vector{Command{{compiler, "-std=c++17", "-O1", "-w", "-shared", "-fPIC", "-fvisibility=hidden",
                                        "-fno-strict-aliasing", "-fno-exceptions", "-fsanitize=alignment",
                                        "-nodefaultlibs", source, "-o", binary, "-lm", "-lc", "-lgcc"},
                                       {}}};
          }};
}

}  // namespace anywarp::sim
