#include "core/format.h"

#include <algorithm>
#include <iomanip>

namespace anywarp {

std::ostream& operator<<(std::ostream& out, Bytes bytes) {
  if (bytes.count < 1024) return out << bytes.count << " bytes";
  auto value = static_cast<double>(bytes.count);
  const char* unit = "";
  for (const char* next : {"KiB", "MiB", "GiB", "TiB"}) {
    if (value < 1024) break;
    value /= 1024;
    unit = next;
  }
  std::ostringstream number;
  number.imbue(std::locale::classic());
  number << std::fixed << std::setprecision(1) << value;
  return out << number.str() << ' ' << unit;
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> pieces;
  while (!text.empty()) {
    const std::string_view piece = text.substr(0, text.find(separator));
    text.remove_prefix(std::min(text.size(), piece.size() + 1));
    const size_t first = piece.find_first_not_of(" \t\r\n");
    if (first == std::string_view::npos) continue;
    pieces.emplace_back(piece.substr(first, piece.find_last_not_of(" \t\r\n") + 1 - first));
  }
  return pieces;
}

}  // namespace anywarp
