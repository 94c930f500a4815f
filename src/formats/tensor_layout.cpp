#include "formats/tensor_layout.h"

#include <algorithm>
#include <charconv>

namespace anywarp {

bool Alias::rename(std::string_view from, std::string_view to) {
  const size_t at = name.find(from);
  if (at != std::string::npos) name.replace(at, from.size(), to);
  return at != std::string::npos;
}

void Alias::find_in(std::string_view fused, std::initializer_list<std::pair<std::string_view, int64_t>> parts) {
  int64_t rows = 0;
  bool found = false;
  for (const auto& [part, count] : parts) {
    if (!found && rename(part, fused)) {
      found = true;
      first_row = rows;
    }
    rows += count;
  }
  if (found) shape[0] = rows;
}

bool TensorLayout::is_of_draft_layer(std::string_view name, std::string_view prefix) const {
  int layer = -1;
  if (name.starts_with(prefix)) std::from_chars(name.data() + prefix.size(), name.data() + name.size(), layer);
  return layer >= layers && layer < layers + draft_layers;
}

bool TensorLayout::skips(std::string_view name) const {
  return is_of_draft_layer(name, "model.layers.") ||
         std::ranges::any_of(skipped_prefixes, [&](const std::string& prefix) { return name.starts_with(prefix); });
}

}  // namespace anywarp
