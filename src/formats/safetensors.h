// A safetensors file: 8 bytes that give the header's length, a JSON header, then the tensors with no gap between them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/dtype.h"
#include "formats/input_file.h"

namespace anywarp {

struct SafetensorsEntry {
  std::string name;
  std::string type;            // as the file spells it, such as "BF16"
  std::optional<DType> dtype;  // absent unless it is F32, F16 or BF16
  std::vector<int64_t> shape;
  int64_t offset = 0;  // from the start of the file
  int64_t bytes = 0;
};

// The tensors in the order of the file. Throws unless they tile its data exactly, each as long as its shape says.
std::vector<SafetensorsEntry> read_safetensors_header(const InputFile& file);

}  // namespace anywarp
