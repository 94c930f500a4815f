// How a model's tensors lie in its files. Layers ask for each tensor by one name, mostly that of transformers, whatever
// the file calls it. A family fills this in, so the readers need not know any family.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace anywarp {

constexpr const char* kEmbeddingName = "model.embed_tokens.weight";
constexpr const char* kOutputName = "lm_head.weight";

struct Run {
  int64_t first = 0;
  int64_t count = 0;
};

// Where the tensor that a layer asks for is stored. It starts as that name and shape, and a family changes it.
struct Alias {
  std::string name;
  std::vector<int64_t> shape;           // of the stored tensor
  int64_t first_row = 0;                // of the part that was asked for
  std::function<float(float)> restore;  // if set, it is applied to each stored value
  std::vector<Run> runs;  // if the rows that were asked for do not lie together: the runs of them, in order

  std::vector<std::string> other_names;  // tried in turn, if the files have no tensor of that name

  // Replaces the first `from` in the name. False if there is none.
  bool rename(std::string_view from, std::string_view to);

  // If the tensor is one of `parts`, each a module and its rows, then it lies in the module `fused`, which stacks them.
  void find_in(std::string_view fused, std::initializer_list<std::pair<std::string_view, int64_t>> parts);
};

struct TensorLayout {
  // The sizes of one head's part of latent attention's kv_b_proj, which GGUF files may store as two tensors.
  struct Latent {
    int heads = 0;
    int key_rows = 0;
    int value_rows = 0;
  };

  // Whether a tensor whose name is `prefix` and then a number belongs to a draft layer.
  bool is_of_draft_layer(std::string_view name, std::string_view prefix) const;

  // Whether a tensor is of a draft layer in a Hugging Face folder, or has one of the skipped prefixes.
  bool skips(std::string_view name) const;

  std::function<void(Alias&)> alias;          // may be empty
  std::vector<std::string> skipped_prefixes;  // of tensors that text does not need
  std::vector<std::string> integer_endings;   // of the names of tensors that hold integers
  int draft_layers = 0;  // stored after the last layer, to predict further tokens. They are skipped
  // If set, GGUF's converter has put each rotary pair of a query or key head side by side. The value is the head size.
  int paired_head_dim = 0;
  bool interleaved_experts = false;  // in safetensors, as formats/interleaved_experts.h describes
  bool own_names = false;  // a GGUF file's tensors are asked for by their names in it, as those of an mmproj file are

  // These follow from the layers.
  int layers = 0;
  int experts = 0;  // in a layer
  Latent latent;
};

}  // namespace anywarp
