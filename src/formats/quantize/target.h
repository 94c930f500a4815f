#pragma once

#include "formats/tensor_layout.h"

namespace anywarp::gguf {

// Where and how a tensor is written. It starts as the name and shape that a layer asks for, and a family changes it as
// its alias for GGUF files does. The rest undoes what the family's reader does to values and to their order.
struct Target : Alias {
  float (*store)(float) = nullptr;  // the inverse of `restore`
  std::vector<int64_t> rows;        // the source's row for each row that is written; empty if they are in order
  std::vector<int64_t> columns;     // likewise
};

}  // namespace anywarp::gguf
