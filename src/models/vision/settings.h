// The settings that towers of several families spell alike.
#pragma once

#include "formats/json.h"
#include "models/vision/spec.h"

namespace anywarp {

// In pixels.
constexpr int kMaxPatchSide = 64;
constexpr int kMaxImageSide = 4096;  // of a tile, a table of positions, or a picture that is cut into tiles

constexpr int kMaxMerge = 16;

// Two lists of three, or nothing.
void read_channels(const Json& mean, const Json& deviation, VisionSpec& spec);

// The keys that all image processors of transformers have.
void read_processor(const Json& processor, VisionSpec& spec);

// Whether `name` is the exact GELU. If it is absent, it is the tanh form.
bool is_exact_gelu(const Json& name);

// Throws unless the kernels can run it. `file` is for messages.
void check_tower(const VisionSpec& spec, const fs::path& file);

}  // namespace anywarp
