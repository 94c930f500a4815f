#include "models/vision/vision.h"

#include <algorithm>

#include "models/config/hf.h"
#include "models/vision/mmproj.h"
#include "models/vision/settings.h"
#include "models/vision/tower_checkpoint.h"

namespace anywarp {
namespace {

// Transformers 5 keeps the settings among the processor's, and earlier versions in a file of their own.
Json image_processor_in(const fs::path& folder) {
  const std::optional<Json> processor = Json::load_config(folder / "processor_config.json");
  if (processor && (*processor)["image_processor"]) return (*processor)["image_processor"];
  const fs::path file = folder / "preprocessor_config.json";
  return Json::load_config(file).value_or(Json::parse("{}", file.string()));
}

std::unique_ptr<Vision> open_in_folder(const VisionFamily& family, Model& model, const fs::path& file,
                                       std::string_view overrides, bool random) {
  const Json config = HfConfig(file, overrides).whole();
  Alias first{kPatchMatrixName};
  family.folder_name({}, first);
  if (!config["vision_config"] || !(random || model.checkpoint->has(first.name))) {
    model.no_vision = "Its files have no vision tower.";
    return nullptr;
  }
  VisionSpec spec;
  family.read_hf(config, image_processor_in(file.parent_path()), spec);
  auto checkpoint = tower_checkpoint(*model.checkpoint, spec, std::bind_front(family.folder_name, spec));
  return std::make_unique<Vision>(Vision{std::move(spec), std::move(checkpoint)});
}

void give_axes(const std::array<int, 3>& sections, LayerSpec& layer) {
  RotarySpec* rotary = nullptr;
  if (auto* const dense = std::get_if<AttentionSpec>(&layer.attention)) rotary = &dense->rotary;
  if (auto* const sparse = std::get_if<SpanAttentionSpec>(&layer.attention)) rotary = &sparse->rotary;
  if (rotary == nullptr) return;
  std::vector<int32_t>& axes = rotary->axes;
  axes.resize(rotary->inverse_frequencies.size());
  for (int pair = 0; pair < std::ssize(axes); ++pair) axes[pair] = pair / 3 < sections[pair % 3] ? pair % 3 : 0;
}

}  // namespace

void open_vision(Model& model, const fs::path& config, const fs::path& mmproj, std::string_view overrides,
                 bool random) {
  ModelConfig& text = model.config;
  const auto family = std::ranges::find_if(vision_families(), [&](const VisionFamily& one) {
    return std::ranges::count(one.model_types, text.model_type) > 0;
  });
  if (family == vision_families().end()) {
    model.no_vision = format("anywarp has no vision tower for {} models.", text.model_type);
    return;
  }
  const bool is_gguf = !model.checkpoint->file().empty();
  require(is_gguf || mmproj.empty(), "An mmproj file goes with a GGUF model, and this is none. Leave out --mmproj.");
  std::unique_ptr<Vision> vision =
      is_gguf ? open_mmproj(*family, model, config, mmproj) : open_in_folder(*family, model, config, overrides, random);
  if (!vision) return;
  const VisionSpec& spec = vision->spec;
  check_tower(spec, is_gguf ? vision->file : config);
  if (spec.image_token >= text.vocab_size || std::ssize(spec.deepstack) > text.num_layers())
    throw Error(Status::kBadModel, "The vision tower of {} is made for a larger text model. Download the model again.",
                config.string());
  if (spec.has_axes()) {
    for (LayerSpec& layer : text.layers) give_axes(spec.sections, layer);
    if (text.mtp_layer) give_axes(spec.sections, *text.mtp_layer);
  }
  model.vision = std::move(vision);
}

}  // namespace anywarp
