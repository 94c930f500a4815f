#pragma once

#include <map>
#include <string>
#include <vector>

namespace anywarp::sim {

// An architecture as its vendor describes it. Nothing here comes from anywarp's own description of that vendor: the
// simulator is a second opinion.
struct Profile {
  std::string vendor;
  std::string architecture;
  int lanes = 0;         // that shuffle together
  int shared_bytes = 0;  // of a block, static and dynamic together
  int max_threads = 1024;
  int default_thread_bound = 1024;  // of a kernel without launch bounds
  bool grid_in_threads = false;     // the grid's width counts threads, in 32 bits

  // What the vendor's compiler provides. Files are those of device/sim/builtins.
  std::vector<std::string> macros;             // "NAME VALUE"
  std::vector<std::string> predefined;         // files that every source sees
  std::map<std::string, std::string> headers;  // the file behind each #include <name>
};

std::vector<Profile> profiles();

// Throws if there is none.
Profile profile_of(const std::string& architecture);

}  // namespace anywarp::sim
