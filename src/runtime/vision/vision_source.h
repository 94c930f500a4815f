#pragma once

#include "models/vision/vision.h"
#include "runtime/load_options.h"

namespace anywarp {

// Gives the model its vision tower, if it has one and the options leave it in. `path` is as the user gave it.
// Text does not need the tower, so a faulty one is only noted in model.no_vision, unless the options ask for images.
void open_vision_source(Model& model, const fs::path& path, const LoadOptions& options);

// Whether the options say that images are wanted. If not, the tower may be left out to make room.
inline bool asks_for_images(const LoadOptions& options) {
  return options.max_image_tokens > 0 || !options.mmproj.empty();
}

}  // namespace anywarp
