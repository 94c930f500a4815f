// Some files stack a layer's experts in one tensor, where models ask for each by its number.
#pragma once

#include <charconv>
#include <optional>
#include <string>

namespace anywarp {

struct ExpertName {
  std::string prefix;  // "model.layers.3.mlp.experts."
  int64_t number = 0;
  std::string matrix;  // "up_proj.weight"

  static std::optional<ExpertName> parse(const std::string& name) {
    constexpr std::string_view kMark = ".experts.";
    const size_t mark = name.find(kMark);
    if (mark == std::string::npos) return std::nullopt;
    ExpertName parsed{name.substr(0, mark + kMark.size())};
    const char* const end = name.data() + name.size();
    const auto [dot, error] = std::from_chars(name.data() + parsed.prefix.size(), end, parsed.number);
    if (error != std::errc() || dot == end) return std::nullopt;
    parsed.matrix.assign(dot + 1, end);
    return parsed;
  }

  bool is_down() const { return matrix.starts_with("down_proj"); }
  bool is_up() const { return matrix.starts_with("up_proj"); }

  // transformers 5 holds a layer's experts in two tensors. This is the one that has this matrix.
  std::string stack() const { return prefix + (is_down() ? "down_proj" : "gate_up_proj"); }

  // Its first row in a stack of matrices of `rows`. If `fused`, each expert there is its gate and then its up half.
  int64_t first_row(int64_t rows, bool fused) const { return (fused ? 2 * number + (is_up() ? 1 : 0) : number) * rows; }
};

}  // namespace anywarp
