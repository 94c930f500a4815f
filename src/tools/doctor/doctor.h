// Does this device compute right?
#pragma once

#include "runtime/loaded_model.h"
#include "tools/doctor/check.h"

namespace anywarp::doctor {

struct Report {
  std::string device;
  std::string device_name;
  fs::path compiler;  // these three only for a GPU
  Features features;
  Failures failures;
  std::vector<Check> checks;  // of each op, and of the built-in model
  std::vector<Check> stages;  // of the user's model, in order
  std::optional<double> read_bytes_per_s;
};

// Proves a card afresh, and checks the options' dtype, or all three for "auto". `model` may be empty.
// `options.progress` hears parts done and in all.
Report examine(const fs::path& model, const LoadOptions& options);

}  // namespace anywarp::doctor
