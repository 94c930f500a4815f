// The type that a model's settings alone give each matrix. It is for random weights: real ones show their own types.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "core/quant.h"
#include "core/system.h"

namespace anywarp::packed {

// For a tensor's name and its columns. Nothing if the matrix is not quantised, or would be unpacked at load.
using Recipe = std::function<std::optional<QuantType>(const std::string& name, int64_t cols)>;

// Empty if the settings name no quantisation.
Recipe read_recipe(const fs::path& config_file);

}  // namespace anywarp::packed
