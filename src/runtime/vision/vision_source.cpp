#include "runtime/vision/vision_source.h"

#include "device/cpu/cpu_device.h"
#include "runtime/vision/vision_runner.h"

namespace anywarp {
namespace {

// The file that describes the text model.
fs::path config_of(const Model& model, const fs::path& path, const LoadOptions& options) {
  if (!model.checkpoint->file().empty()) return model.checkpoint->file();
  std::error_code ignored;
  const bool is_lone =
      options.random_weights && fs::is_regular_file(path, ignored) && path.extension() != ".safetensors";
  return is_lone ? path : model.checkpoint->folder() / "config.json";
}

void check_tensors_of_tower(const Model& model) {
  CpuDevice nowhere(1);
  Weights weights(*model.vision->checkpoint, nowhere, model.checkpoint->dtype());
  declare_tower(weights, model.vision->spec, model.config.hidden_size);
  model.vision->checkpoint->check_all_used();
}

}  // namespace

void open_vision_source(Model& model, const fs::path& path, const LoadOptions& options) {
  require(options.max_image_tokens >= 0 && options.max_image_tokens <= kMostImageTokens,
          "max_image_tokens is {}. Use 1 to {}.", options.max_image_tokens, kMostImageTokens);
  if (options.language_model_only) {
    require(
        !asks_for_images(options),
        "language_model_only leaves out the vision tower, which mmproj and max_image_tokens are for. Give only one.");
    model.no_vision = "It was loaded with --language-model-only.";
    return;
  }
  try {
    open_vision(model, config_of(model, path, options), options.mmproj, options.hf_overrides, options.random_weights);
    if (model.vision) check_tensors_of_tower(model);
  } catch (const Error& error) {
    if (asks_for_images(options)) throw;
    model.leave_out_vision(error.what());
  }
  require(model.vision || !asks_for_images(options),
          "mmproj and max_image_tokens are for images, but this model reads only text. {}", model.no_vision);
}

}  // namespace anywarp
