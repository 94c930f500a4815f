// From a model's files to its vision tower's description and weights.
//
// A tower asks for its tensors by their names in an mmproj file, such as "v.blk.0.attn_out.weight", since those are the
// same in every family.
#pragma once

#include "formats/json.h"
#include "models/model.h"
#include "models/vision/spec.h"

namespace anywarp {

// All that is particular to one kind of tower. It is in the file of its family.
struct VisionFamily {
  std::vector<std::string_view> model_types;  // of the text models that may have one
  std::string_view projector;                 // clip.projector_type in an mmproj file
  std::string_view image_token;               // as a GGUF model's vocabulary spells it

  // `processor` holds the image processor's settings, and may be empty. The channels' statistics are read already.
  void (*read_hf)(const Json& config, const Json& processor, VisionSpec& spec);
  // Completes what the keys that all mmproj files have gave.
  void (*read_mmproj)(const Json& keys, VisionSpec& spec);
  // Turns a tensor's name into that in a Hugging Face folder.
  void (*folder_name)(const VisionSpec& spec, Alias& alias);
};

const std::vector<VisionFamily>& vision_families();

struct Vision {
  VisionSpec spec;
  std::unique_ptr<Checkpoint> checkpoint;  // it may read from the model's, and so must not outlive that
  fs::path file;                           // the mmproj file, if it has one
};

// Gives the model its tower, or else says in model.no_vision why it has none. Throws if it has one that is faulty or
// not supported. `config` is the model's config.json, or its GGUF file. Without an `mmproj`, a GGUF model's is looked
// for beside it. With `random`, the files need not have the tensors.
void open_vision(Model& model, const fs::path& config, const fs::path& mmproj, std::string_view overrides, bool random);

}  // namespace anywarp
