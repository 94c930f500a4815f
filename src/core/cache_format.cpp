#include "core/cache_format.h"

namespace anywarp {

std::string_view name_of(CacheFormat format) {
  switch (format) {
    case CacheFormat::kAuto: return "auto";
    case CacheFormat::kFp8: return "fp8";
    case CacheFormat::kInt8: return "int8";
  }
  return {};
}

std::optional<CacheFormat> parse_cache_format(std::string_view name) {
  if (name == "fp8_e4m3") return CacheFormat::kFp8;
  for (const CacheFormat format : {CacheFormat::kAuto, CacheFormat::kFp8, CacheFormat::kInt8}) {
    if (name == name_of(format)) return format;
  }
  return std::nullopt;
}

}  // namespace anywarp
