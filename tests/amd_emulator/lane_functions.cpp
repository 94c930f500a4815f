#include "lane_functions.h"

namespace amd_emulator {

u32 LaneFunction::once(const std::array<u64, 3>& values) const {
  std::array<std::array<Row, 2>, 3> rows;
  for (size_t i = 0; i < rows.size(); ++i) {
    rows[i][0][0] = static_cast<u32>(values[i]);
    rows[i][1][0] = values[i] >> 32;
  }
  Row out;
  run({rows[0].data(), rows[1].data(), rows[2].data()}, &out, 1);
  return out[0];
}

const LaneFunction* find_lane_function(const std::string& name) {
  static const LaneFunctions table = [] {
    LaneFunctions all;
    add_integer_functions(all);
    add_float_functions(all);
    return all;
  }();
  return table.find(name);
}

std::optional<Comparison> find_comparison(const std::string& name) {
  const size_t joint = name.find('_');
  if (joint == std::string::npos) return std::nullopt;
  const bool of_class = name.starts_with("class_");
  const LaneFunction* order = find_lane_function(of_class ? name : "order" + name.substr(joint));
  const std::optional<u32> accepted = of_class ? std::optional(~0U) : condition_named(name.substr(0, joint));
  if (order == nullptr || !accepted) return std::nullopt;
  return Comparison{order, *accepted};
}

}  // namespace amd_emulator
