#pragma once

#include <nlohmann/json.hpp>
#include <span>

#include "formats/gguf/file.h"

namespace anywarp::gguf {

using Keys = nlohmann::ordered_json;

constexpr int64_t kDefaultAlignment = 32;  // of the header's end, and of each tensor

// A value that is stored as a list of uint64. JSON text cannot give one.
Keys wide_integers(std::span<const int64_t> values);

// The bytes before the first tensor, from which the offsets in `tensors` count. A real number is stored as a float32,
// and an integer as a uint32, or as an int32 if it is negative or in a list.
std::string encode_header(const Keys& keys, std::span<const TensorEntry> tensors);

}  // namespace anywarp::gguf
