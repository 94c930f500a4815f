// EAGLE-3: a draft head that was trained for one model, and is published apart from it.
#pragma once

#include "models/layers/draft_head.h"
#include "models/model.h"

namespace anywarp {

struct Eagle3 {
  std::unique_ptr<DraftHead> make_head(Builder& builder) const;

  Model model;  // of one layer. Without an embedding of its own, it uses that of the model that it drafts for
  std::string layer_name;
  std::vector<int> tapped_layers;
  bool norm_before_residual = false;
  std::vector<int32_t> tokens;  // that the rows of its output matrix stand for. They rise
};

// Nothing if the files at `path` are not such a head. Throws if it was not made for a model like `target`.
std::optional<Eagle3> open_eagle3(const fs::path& path, const ModelConfig& target);

}  // namespace anywarp
