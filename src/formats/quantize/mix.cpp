#include "formats/quantize/mix.h"

#include <algorithm>
#include <charconv>

#include "core/error.h"

namespace anywarp {
namespace {

constexpr Mix kMixes[] = {
    {"Q8_0", 7, quant::kQ8_0, quant::kQ8_0, quant::kQ8_0},    {"Q6_K", 18, quant::kQ6_K, quant::kQ6_K, quant::kQ6_K},
    {"Q5_K_M", 17, quant::kQ5_K, quant::kQ6_K, quant::kQ6_K}, {"Q4_K_M", 15, quant::kQ4_K, quant::kQ6_K, quant::kQ6_K},
    {"Q4_0", 2, quant::kQ4_0, quant::kQ4_0, quant::kQ6_K},
};

// The first and the last eighth of the layers, and every third one between.
bool is_sensitive(std::string_view name, int layers) {
  constexpr std::string_view kLayers = "model.layers.";
  if (!name.starts_with(kLayers) || !(name.ends_with(".v_proj.weight") || name.ends_with(".down_proj.weight")))
    return false;
  int layer = 0;
  std::from_chars(name.data() + kLayers.size(), name.data() + name.size(), layer);
  const int past_first_eighth = layer - layers / 8;
  return past_first_eighth < 0 || past_first_eighth % 3 == 2 || layer >= layers * 7 / 8;
}

// A type with spans of 32 that is at least as exact as one with spans of 256.
QuantType with_short_spans(const QuantType& type) {
  return type == quant::kQ4_K ? quant::kQ5_0 : type == quant::kQ5_K ? quant::kQ5_1 : quant::kQ8_0;
}

}  // namespace

const Mix& find_mix(std::string_view name) {
  const auto upper = [](char c) { return c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c; };
  std::vector<std::string_view> names;
  for (const Mix& mix : kMixes) {
    if (std::ranges::equal(name, mix.name, {}, upper)) return mix;
    names.push_back(mix.name);
  }
  throw Error(Status::kInvalidArgument, "Cannot quantise to '{}'. Use one of {}.", name, join(names));
}

std::optional<QuantType> type_in(const Mix& mix, std::string_view name, int64_t cols, int layers, bool is_output) {
  // Routers and the weights of heads and streams are small, and decide much. The others would be unpacked anyway: the
  // matrices of single heads or groups, a bias, and a table that stays in its file.
  constexpr std::string_view kStaying[] = {".mlp.gate.weight", "expert_gate.weight",    ".weights_proj.",
                                           ".fn.weight",       ".block_inject_weight.", ".kv_b_proj.",
                                           ".o_a_proj.",       ".position_bias",        ".ngram_embedding."};
  const bool stays =
      std::ranges::any_of(kStaying, [&](std::string_view part) { return name.find(part) != std::string_view::npos; });
  // An encoder's small tables and a reranker's head are kept in float32.
  const bool is_exact = name.starts_with("model.embed_positions.") || name.starts_with("model.embed_types.") ||
                        name.starts_with("pooler.") || name.starts_with("score.");
  if (stays || is_exact || cols % kQuantChunk != 0) return std::nullopt;
  const QuantType& type = is_output ? mix.output : is_sensitive(name, layers) ? mix.sensitive : mix.usual;
  return cols % type.span == 0 ? type : with_short_spans(type);
}

}  // namespace anywarp
