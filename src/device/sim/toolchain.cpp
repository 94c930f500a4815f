#include "device/sim/toolchain.h"

#include "core/error.h"
#include "device/sim/abi.h"
#include "device/sim/host_source.h"

namespace anywarp::sim {
namespace {

fs::path find_host_compiler() {
  const std::string name = environment("ANYWARP_SIM_CXX").value_or("g++");
  if (const std::optional<fs::path> program = find_program(name)) return *program;
  throw Error(Status::kDevice,
              "The simulator needs GCC 11 or later, and found no {}. Install g++, or set ANYWARP_SIM_CXX.", name);
}

}  // namespace

Command host_command(const fs::path& source, const fs::path& binary) {
  // The sanitizers only insert calls, before each access that may leave the thread's own variables. No sanitizer's
  // library is linked: builtins/checks.h answers the calls.
  return {{find_host_compiler(),
           "-x",
           "c++",
           "-std=c++17",
           "-O1",
           "-foptimize-sibling-calls",
           "-pipe",
           "-nostdinc",
           "-fno-strict-aliasing",
           "-fno-exceptions",
           "-fno-asynchronous-unwind-tables",
           "-fno-stack-protector",
           "-fsanitize=thread,alignment",
           "-fno-sanitize-recover=alignment",
           "--param=tsan-instrument-func-entry-exit=0",
           format("-Werror=frame-larger-than={}", kStackBytes / 2),
#if defined(__aarch64__)
           "-mno-outline-atomics",  // those live in libgcc, which is not linked
#endif
           "-shared",
           "-fPIC",
           "-fvisibility=hidden",
           "-nostdlib",
           "-fno-use-linker-plugin",
           source,
           "-o",
           binary,
           "-lm"},
          {}};
}

Toolchain host_toolchain(const Profile& profile) {
  return {.compiler = find_host_compiler(),
          .source = [profile](const Kernel& kernel,
                              const Target& target) { return host_source(profile, kernel.source(target)); },
          .commands = [](const fs::path& source,
                         const fs::path& binary) { return std::vector{host_command(source, binary)}; }};
}

}  // namespace anywarp::sim
