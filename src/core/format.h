// Message formatting. std::format would need GCC 13.
#pragma once

#include <cstdint>
#include <locale>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

namespace anywarp {

// Prints as "4.5 GiB".
struct Bytes {
  explicit Bytes(uint64_t bytes) : count(bytes) {}
  uint64_t count;
};
std::ostream& operator<<(std::ostream& out, Bytes bytes);

// Replaces each "{}" of `pattern` with the next value.
template <class... Values>
std::string format(std::string_view pattern, const Values&... values) {
  std::ostringstream out;
  out.imbue(std::locale::classic());
  out << std::boolalpha;
  [[maybe_unused]] const auto put = [&](const auto& value) {
    const size_t hole = pattern.find("{}");
    if (hole == std::string_view::npos) return;
    out << pattern.substr(0, hole) << value;
    pattern.remove_prefix(hole + 2);
  };
  (put(values), ...);
  out << pattern;
  return out.str();
}

template <class Range>
std::string join(const Range& items, std::string_view separator = ", ") {
  std::string text;
  std::string_view before;
  for (const auto& item : items) {
    text += format("{}{}", before, item);
    before = separator;
  }
  return text;
}

// The non-empty pieces of `text`, without the spaces around them.
std::vector<std::string> split(std::string_view text, char separator);

}  // namespace anywarp
