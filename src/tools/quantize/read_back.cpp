#include "tools/quantize/read_back.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "runtime/loaded_model.h"

namespace anywarp {
namespace {

// The file has float32 where a config has doubles, and a pair that stands still turns by 1e-30 there.
bool near(double a, double b) { return std::abs(a - b) <= 1e-5 * std::abs(a) + 1e-29; }

bool rotates_alike(const RotarySpec& a, const RotarySpec& b) {
  return std::ranges::equal(a.inverse_frequencies, b.inverse_frequencies, near) &&
         std::ranges::equal(a.short_frequencies, b.short_frequencies, near) && near(a.magnitude, b.magnitude);
}

// Each names the settings in which two blocks differ, or is empty. Sizes are checked with the tensors' shapes.

std::string_view difference(const AttentionSpec& a, const AttentionSpec& b) {
  const auto scale = [](const AttentionSpec& one) {
    return one.scale.value_or(1 / std::sqrt(static_cast<float>(one.head_dim)));
  };
  if (a.window != b.window) return "sliding windows";
  if (a.cache_layer != b.cache_layer) return "sharing of caches";
  if (!rotates_alike(a.rotary, b.rotary) || a.interleaved != b.interleaved) return "rotary settings";
  const bool grows_alike = a.query_span == b.query_span && near(a.query_growth, b.query_growth);
  return near(scale(a), scale(b)) && grows_alike ? "" : "scale of attention scores";
}

std::string_view difference(const LatentAttentionSpec& a, const LatentAttentionSpec& b) {
  const bool alike = rotates_alike(a.rotary, b.rotary) && near(a.rotary.score_growth, b.rotary.score_growth);
  const auto indexing = [](const LatentAttentionSpec& one) {
    const IndexerSpec indexer = one.indexer.value_or(IndexerSpec{});
    return std::tuple(indexer.budget, indexer.interleaved, one.borrows_choice);
  };
  if (indexing(a) != indexing(b)) return "indexer";
  return alike && a.interleaved == b.interleaved ? "" : "rotary settings";
}

// The file has its own order of value heads, which the writer follows.
std::string_view difference(const GatedDeltaSpec& a, const GatedDeltaSpec& b) {
  return a.heads.sigmoid_gate == b.heads.sigmoid_gate ? "" : "gate of the recurrent layers";
}

std::string_view difference(const SpanAttentionSpec& a, const SpanAttentionSpec& b) {
  if (a.ratio != b.ratio || a.indexer.budget != b.indexer.budget) return "indexer";
  return rotates_alike(a.rotary, b.rotary) ? "" : "rotary settings";
}

std::string_view difference(const CompressedAttentionSpec& a, const CompressedAttentionSpec& b) {
  const auto sizes = [](const CompressedAttentionSpec& one) {
    return std::tuple(one.window, one.ratio, one.indexer.value_or(IndexerSpec{}).budget);
  };
  if (sizes(a) != sizes(b)) return "compression ratios";
  return rotates_alike(a.rotary, b.rotary) ? "" : "rotary settings";
}

std::string_view difference(const MlpSpec& a, const MlpSpec& b) {
  return a.activation == b.activation ? "" : "activation";
}

std::string_view difference(const MoeSpec& a, const MoeSpec& b) {
  const auto rule = [](const Routing& one) {
    const bool limits = one.chosen_groups < one.groups;
    return std::tuple(one.chosen, limits ? one.groups : 1, limits ? one.chosen_groups : 1, one.sigmoid, one.normalize,
                      one.scale);
  };
  if (a.activation != b.activation) return "activation";
  return rule(a.routing) == rule(b.routing) && a.routed_tokens == b.routed_tokens ? "" : "routing of experts";
}

template <class... Specs>
std::string_view difference(const std::variant<Specs...>& a, const std::variant<Specs...>& b) {
  if (a.index() != b.index()) return "kinds of layer";
  return std::visit([&]<class Spec>(const Spec& spec) { return difference(spec, std::get<Spec>(b)); }, a);
}

std::string_view difference(const ModelConfig& a, const ModelConfig& b) {
  if (!near(a.embedding_scale, b.embedding_scale)) return "scale of the embedding";
  for (int layer = 0; layer < a.num_layers(); ++layer) {
    if (a.layers[layer].ngrams.has_value() != b.layers.at(layer).ngrams.has_value()) return "layers with n-grams";
    for (const std::string_view found : {difference(a.layers[layer].attention, b.layers.at(layer).attention),
                                         difference(a.layers[layer].mlp, b.layers.at(layer).mlp)})
      if (!found.empty()) return found;
  }
  return "";
}

}  // namespace

void check_read_back(const ModelConfig& config, const fs::path& file) {
  constexpr std::string_view kRemedy = "Use --quantize when you run the model instead.";
  std::string_view settings;
  try {
    const Model written = open_model(file);
    settings = difference(config, written.config);
    if (settings.empty()) declare_model(written);
  } catch (const Error& error) {
    if (error.status() != Status::kBadModel && error.status() != Status::kUnsupported) throw;
    throw Error(Status::kUnsupported, "A GGUF file of this model could not be read again. {} The reader said: {}",
                kRemedy, error.what());
  }
  if (!settings.empty())
    throw Error(Status::kUnsupported, "A GGUF file cannot describe this model's {}. {}", settings, kRemedy);
}

}  // namespace anywarp
