#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/system.h"

namespace anywarp {

struct Command {
  std::vector<std::string> arguments;            // the first is the program's full path; no shell is involved
  std::vector<fs::path> library_folders;         // searched first for the program's libraries
  std::map<std::string, std::string> variables;  // in place of those that this process has
};

struct Outcome {
  std::string failure;  // empty on success; else such as "ended with status 1"
  std::string output;   // stdout and stderr
};

// Runs `command` in a process group of its own, which is killed after `limit_seconds`. `folder` takes its output.
Outcome run_process(const Command& command, const fs::path& folder, double limit_seconds);

// The full path of a program on PATH, or of one given by path.
std::optional<fs::path> find_program(const std::string& name);

}  // namespace anywarp
