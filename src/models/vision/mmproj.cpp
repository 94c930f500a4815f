#include "models/vision/mmproj.h"

#include <algorithm>
#include <cctype>

#include "formats/gguf/checkpoint.h"
#include "models/vision/settings.h"
#include "models/vision/tower_checkpoint.h"

namespace anywarp {
namespace {

std::string lower_alphanumerics(std::string_view text) {
  std::string kept;
  for (const unsigned char c : text) {
    if (std::isalnum(c) != 0) kept += static_cast<char>(std::tolower(c));
  }
  return kept;
}

// Of the model that a file was made from, however its publisher has spelled it.
std::string name_in(const gguf::File& file) {
  const Json name = file.settings()["general.name"];
  return name.is_string() ? lower_alphanumerics(name.string()) : "";
}

// Why that file is not a tower for this model, or nothing.
std::optional<Error> misfit(const gguf::File& file, const VisionFamily& family, const ModelConfig& model) {
  const Json& keys = file.settings();
  const Json type = keys["clip.vision.projector_type"].or_else(keys["clip.projector_type"]);
  if (!type.is_string() || type.string() != family.projector)
    return type.invalid(format("\"{}\" for this model. Give the mmproj file that was made from it", family.projector));
  if (const Json width = keys["clip.vision.projection_dim"]; !width.equals(model.hidden_size))
    return width.invalid(format("{} for this model. Give the mmproj file that was made from it", model.hidden_size));
  return std::nullopt;
}

struct Neighbours {
  std::vector<fs::path> towers;
  std::vector<fs::path> models;  // a split one's first part
};

void add_neighbours(const fs::path& folder, Neighbours& found) {
  std::error_code failure;
  for (fs::directory_iterator entry(folder, failure), end; !failure && entry != end; entry.increment(failure)) {
    const std::string name = entry->path().filename().string();
    if (!name.ends_with(".gguf") || name.starts_with('.') || name.starts_with("imatrix")) continue;
    if (lower_alphanumerics(name).find("mmproj") != std::string::npos) {
      found.towers.push_back(entry->path());
    } else if (name.find("-of-") == std::string::npos || name.find("-00001-of-") != std::string::npos) {
      found.models.push_back(entry->path());
    }
  }
}

// Models of one size have towers of one shape, so a file that fits may still be another's. It is taken if it has the
// model's name, or if no other model lies beside it.
fs::path find_mmproj(const gguf::File& own, const VisionFamily& family, const ModelConfig& model) {
  const fs::path path = fs::absolute(own.input().name());
  const fs::path folder = path.parent_path();
  Neighbours found;
  add_neighbours(folder, found);
  // Repositories keep a large model in a folder that is named after its type, and the tower above that.
  const std::string stem = path.stem().string();
  if (found.towers.empty() && stem.substr(0, stem.find("-00001-of-")).ends_with(folder.filename().string()))
    add_neighbours(folder.parent_path(), found);
  // 16 bits are what the towers were trained in.
  std::ranges::sort(found.towers, {}, [](const fs::path& tower) {
    return std::pair(lower_alphanumerics(tower.filename().string()).find("f16") == std::string::npos, tower);
  });
  std::vector<std::pair<fs::path, std::string>> fitting;
  for (const fs::path& tower : found.towers) {
    if (const gguf::File file(tower); !misfit(file, family, model)) fitting.emplace_back(tower, name_in(file));
  }
  if (fitting.empty()) return {};
  const std::string name = name_in(own);
  const auto named = std::ranges::find(fitting, name, &decltype(fitting)::value_type::second);
  if (!name.empty() && named != fitting.end()) return named->first;
  if (std::ranges::all_of(fitting, [&](const auto& tower) { return tower.second == fitting[0].second; }) &&
      std::ranges::all_of(found.models, [&](const fs::path& other) { return name_in(gguf::File(other)) == name; }))
    return fitting[0].first;
  throw Error(Status::kBadModel, "{} may belong to another model in its folder. Name this model's with --mmproj.",
              fitting[0].first.string());
}

std::optional<int32_t> id_in_vocabulary(const gguf::File& file, std::string_view spelling) {
  std::optional<int32_t> found;
  file.for_each_string("tokenizer.ggml.tokens", [&](int64_t id, const std::string& token) {
    if (token == spelling) found = static_cast<int32_t>(id);
  });
  return found;
}

VisionSpec read_mmproj_keys(const gguf::Parts& tower, const VisionFamily& family) {
  constexpr std::string_view kPrefixes[] = {"clip."};
  const Json keys = Json::parse(tower.first().metadata_json(kPrefixes), tower.path().string());
  VisionSpec spec{.layers = keys["clip.vision.block_count"].size(kMaxCount),
                  .hidden_size = keys["clip.vision.embedding_length"].size(kMaxWidth),
                  .heads = keys["clip.vision.attention.head_count"].size(kMaxCount),
                  .mlp_width = keys["clip.vision.feed_forward_length"].size(kMaxWidth),
                  .eps = static_cast<float>(keys["clip.vision.attention.layer_norm_epsilon"].number(0, 1)),
                  .patch = keys["clip.vision.patch_size"].size(kMaxPatchSide)};
  if (const Json gelu = keys["clip.use_gelu"]; !gelu.boolean_or(false))
    throw gelu.unsupported("Only towers with GELU are supported.");
  spec.table_side = std::max(keys["clip.vision.image_size"].size(kMaxImageSide) / spec.patch, 1);
  read_channels(keys["clip.vision.image_mean"], keys["clip.vision.image_std"], spec);
  for (int layer = 0; layer < spec.layers; ++layer) {
    if (tower.find(format("v.deepstack.{}.fc1.weight", layer)) != nullptr) spec.deepstack.push_back(layer);
  }
  family.read_mmproj(keys, spec);
  return spec;
}

}  // namespace

std::unique_ptr<Vision> open_mmproj(const VisionFamily& family, Model& model, const fs::path& file,
                                    const fs::path& mmproj) {
  const gguf::File text(file);
  const std::optional<int32_t> token = id_in_vocabulary(text, family.image_token);
  if (!token) {
    model.no_vision = format("Its vocabulary has no token {}.", family.image_token);
    return nullptr;
  }
  const fs::path path = mmproj.empty() ? find_mmproj(text, family, model.config) : mmproj;
  if (path.empty()) {
    model.no_vision = "No mmproj file of it lies beside it. Put one there, or name it with --mmproj.";
    model.lacks_mmproj = true;
    return nullptr;
  }
  auto tower = std::make_unique<gguf::Parts>(path);
  if (const std::optional<Error> error = misfit(tower->first(), family, model.config)) throw Error(*error);
  VisionSpec spec = read_mmproj_keys(*tower, family);
  spec.image_token = *token;
  const std::vector<int32_t> sections =
      text.integers(text.settings()["general.architecture"].string() + ".rope.dimension_sections");
  if (spec.has_axes() && sections.size() >= spec.sections.size())
    std::copy_n(sections.begin(), spec.sections.size(), spec.sections.begin());

  // Early files have the names of an MLP's two matrices exchanged.
  const gguf::Parts::Tensor* const down = tower->find("v.blk.0.ffn_down.weight");
  const bool exchanged =
      down != nullptr && spec.mlp_width != spec.hidden_size && down->entry->shape[0] == spec.mlp_width;
  const auto rename = [exchanged](Alias& alias) {
    if (exchanged && !alias.rename("ffn_up", "ffn_down")) alias.rename("ffn_down", "ffn_up");
  };
  auto checkpoint = tower_checkpoint(gguf::open_checkpoint(std::move(tower), {.own_names = true}), spec, rename);
  return std::make_unique<Vision>(Vision{std::move(spec), std::move(checkpoint), path});
}

}  // namespace anywarp
