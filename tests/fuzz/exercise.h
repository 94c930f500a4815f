// What the fuzz targets share.
#pragma once

#include <string_view>
#include <vector>

#include "core/system.h"

namespace anywarp::fuzz {

// An input is several files' contents with this between them.
constexpr std::string_view kSeparator = "<<next>>";

std::vector<std::string_view> pieces_of(const uint8_t* data, size_t size);

// Writes into a folder that lasts as long as the process.
fs::path write(const std::string& name, std::string_view content);

// Opens the model and reads from its first tensors. Aborts on any outcome but success or a refusal of the files.
void exercise(const fs::path& path);

}  // namespace anywarp::fuzz
