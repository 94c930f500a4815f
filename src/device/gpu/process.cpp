#include "device/gpu/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "core/format.h"

namespace anywarp {
namespace {

std::vector<char*> as_argv(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> child_environment(const Command& command) {
  std::map<std::string, std::string> changed = command.variables;
  if (!command.library_folders.empty()) {
    std::vector<std::string> folders(command.library_folders.begin(), command.library_folders.end());
    if (const std::optional<std::string> inherited = environment("LD_LIBRARY_PATH")) folders.push_back(*inherited);
    changed["LD_LIBRARY_PATH"] = join(folders, ":");
  }
  std::vector<std::string> variables;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::string text = *variable;
    if (!changed.contains(text.substr(0, text.find('=')))) variables.push_back(text);
  }
  for (const auto& [name, value] : changed) variables.push_back(format("{}={}", name, value));
  return variables;
}

std::string await_exit(pid_t child, double limit_seconds) {
  const Stopwatch clock;
  int status = 0;
  // If the host program ignores SIGCHLD, waitpid fails once the child is gone; callers then judge by its files.
  while (waitpid(child, &status, WNOHANG) == 0) {
    if (clock.seconds() > limit_seconds) {
      kill(-child, SIGKILL);
      waitpid(child, &status, 0);
      return format("did not finish within {} seconds", limit_seconds);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  if (WIFSIGNALED(status)) return format("crashed: it was killed by signal {}", WTERMSIG(status));
  return WEXITSTATUS(status) == 0 ? "" : format("ended with status {}", WEXITSTATUS(status));
}

}  // namespace

Outcome run_process(const Command& command, const fs::path& folder, double limit_seconds) {
  const fs::path log = folder / "output.log";
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);  // also keeps Ctrl-C from reaching it

  const std::vector<std::string> variables = child_environment(command);
  pid_t child = 0;
  const int error = posix_spawn(&child, command.arguments[0].c_str(), &actions, &attributes,
                                as_argv(command.arguments).data(), as_argv(variables).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return {"could not be started: " + system_message(error), ""};
  std::string failure = await_exit(child, limit_seconds);
  return {std::move(failure), read_file(log).value_or("")};
}

std::optional<fs::path> find_program(const std::string& name) {
  const bool by_path = name.find('/') != std::string::npos;
  for (const std::string& folder : split(by_path ? "." : environment("PATH").value_or("/usr/bin:/bin"), ':')) {
    fs::path path = fs::absolute(fs::path(folder) / name);
    std::error_code ignored;
    if (access(path.c_str(), X_OK) == 0 && fs::is_regular_file(path, ignored)) return path;
  }
  return std::nullopt;
}

}  // namespace anywarp
