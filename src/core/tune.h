#pragma once
#include <cstdlib>
#include <cstring>
#include <string>
namespace anywarp {
inline int tune(const std::string& name, int fallback) {
  const char* all = std::getenv("AW_TUNE");
  if (!all) return fallback;
  const std::string text = std::string(",") + all;
  const size_t at = text.find("," + name + "=");
  return at == std::string::npos ? fallback : std::atoi(text.c_str() + at + name.size() + 2);
}
}  // namespace anywarp
