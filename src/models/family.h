// A family is the models that share an architecture. All that is particular to one is in its file in models/families.
// docs/adding-a-family.md is the guide.
#pragma once

#include "formats/checkpoint.h"
#include "models/config/gguf.h"
#include "models/config/hf.h"

namespace anywarp {

struct Family {
  std::vector<std::string_view> model_types;  // as in config.json. The first is the one reported
  void (*read_hf)(const HfConfig& config, ModelConfig& model);

  std::string_view gguf_architecture;  // empty if GGUF has none for it
  void (*read_gguf)(const GgufConfig& config, ModelConfig& model) = nullptr;

  // Where families share an architecture, one has no such test, and takes the files that the others do not own.
  bool (*owns_gguf)(const GgufConfig& config) = nullptr;

  // If set, `anywarp quantize` can write the family. It needs layers of plain attention and MLPs that are all alike.
  struct Writing {
    bool paired_rows = false;      // as TensorLayout::paired_head_dim describes them
    bool rotary_divisors = false;  // llama.cpp reads that tensor for this architecture
    bool window = false;           // read_gguf takes one window for all layers
  };
  std::optional<Writing> writes_gguf;
};

const std::vector<Family>& families();

// A dense family with head norms, for the model that `anywarp doctor` makes up.
std::string_view sample_model_type();

}  // namespace anywarp
