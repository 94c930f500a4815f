#pragma once

#include <string>
#include <vector>

#include "device/gpu/target.h"

namespace anywarp::sim {

struct Profile {
  Target target;
  std::string builtins;  // the embedded source that stands in for the vendor's compiler
};

std::vector<Profile> profiles();

}  // namespace anywarp::sim
