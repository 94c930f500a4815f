#pragma once

#include <optional>
#include <ostream>
#include <string_view>

namespace anywarp {

// How the KV cache stores an element.
enum class CacheFormat {
  kAuto,  // in the model's float type
  kFp8,   // e4m3, times a scale
  kInt8,  // a signed byte, times a scale
};

std::string_view name_of(CacheFormat format);
inline std::ostream& operator<<(std::ostream& out, CacheFormat format) { return out << name_of(format); }

// "auto", "fp8" or "int8". "fp8_e4m3" is vLLM's name for fp8.
std::optional<CacheFormat> parse_cache_format(std::string_view name);

}  // namespace anywarp
