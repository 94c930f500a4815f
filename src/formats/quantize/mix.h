// A mix names a type for each matrix of a model. The choices are llama.cpp's, so a file has the size that its name
// leads people to expect.
#pragma once

#include <optional>
#include <string_view>

#include "core/quant.h"

namespace anywarp {

struct Mix {
  std::string_view name;
  int file_type;  // GGUF's general.file_type
  QuantType usual;
  QuantType sensitive;  // of the value and down projections, in half of the layers
  QuantType output;
};

// In either case of letters. Throws for an unknown name.
const Mix& find_mix(std::string_view name);

// For the matrix `name` of a model with `layers` layers; none if no type divides its `cols`.
std::optional<QuantType> type_in(const Mix& mix, std::string_view name, int64_t cols, int layers, bool is_output);

}  // namespace anywarp
