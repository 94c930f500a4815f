#pragma once

#include <map>

#include "formats/tensor_layout.h"

namespace anywarp::gguf {

// Where and how a tensor is written. It starts as the name and shape that a layer asks for, and a family changes it as
// its alias for GGUF files does. The rest undoes what the family's reader does to values and to their order.
struct Target : Alias {
  std::function<float(float)> store;  // the inverse of `restore`
  std::vector<int64_t> rows;          // the source's row for each row that is written; empty if they are in order
  std::vector<int64_t> columns;       // likewise
  std::string key;                    // if set, a vector of integers is written as this key instead
};

// Vectors of float32 that come from the config, by their names in the file.
using Tables = std::map<std::string, std::vector<float>>;

}  // namespace anywarp::gguf
