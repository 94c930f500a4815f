// A family is the models that share an architecture. All that is particular to one is in its file in models/families.
// docs/adding-a-family.md is the guide.
#pragma once

#include <map>

#include "formats/checkpoint.h"
#include "formats/quantize/target.h"
#include "models/config/gguf.h"
#include "models/config/hf.h"

namespace anywarp {

// What is particular to a family in the GGUF file of one model.
struct GgufExtras {
  // Lists of int64_t are written as 64-bit.
  using Value =
      std::variant<bool, int, double, std::vector<bool>, std::vector<int>, std::vector<int64_t>, std::vector<double>>;

  std::map<std::string, Value> keys;       // under the architecture's name
  std::optional<AttentionSpec> attention;  // that the usual keys describe, if not the first layer's
  gguf::Tables tables;
  std::function<void(gguf::Target&)> place;
};

struct Family {
  std::vector<std::string_view> model_types;  // as in config.json. The first is the one reported
  void (*read_hf)(const HfConfig& config, ModelConfig& model);

  std::string_view gguf_architecture;  // empty if GGUF has none for it
  void (*read_gguf)(const GgufConfig& config, ModelConfig& model) = nullptr;

  // Where families share an architecture, one has no such test, and takes the files that the others do not own.
  bool (*owns_gguf)(const GgufConfig& config) = nullptr;

  // What `anywarp quantize` needs to know beyond the specs. It refuses a model that read_gguf would not get back.
  struct Writing {
    bool paired_rows = false;      // as TensorLayout::paired_head_dim describes them
    bool rotary_divisors = false;  // llama.cpp reads that tensor for this architecture
    bool window = false;           // read_gguf takes the first layer's window from the file
    bool grouped_experts = false;  // it takes the keys of GgufConfig::read_grouped_experts()
    GgufExtras (*extras)(const ModelConfig& model) = nullptr;
  };
  Writing writes_gguf;

  // If its models have assistants (models/assistant.h): reads the config of one that is to draft for `target`.
  void (*read_assistant)(const HfConfig& config, const ModelConfig& target, ModelConfig& model) = nullptr;
};

const std::vector<Family>& families();

// A dense family with head norms, for the model that `anywarp doctor` makes up.
std::string_view sample_model_type();

}  // namespace anywarp
