// Where the drafts of speculative decoding come from.
#pragma once

#include "models/eagle3.h"

namespace anywarp {

struct Assistant;
struct LoadOptions;

struct DraftSource {
  enum Kind { kOff, kContext, kMtp, kModel, kEagle3, kAssistant };

  static DraftSource context(const LoadOptions& options);

  std::string_view name() const;  // mostly as vLLM names the method
  bool has_network() const { return kind != kOff && kind != kContext; }

  Kind kind = kOff;
  int most_drafts = 0;                         // of one sequence in a step
  bool optional = false;                       // `auto` chose the head, and falls back on the context
  std::shared_ptr<const Model> model;          // with kModel
  std::shared_ptr<const Eagle3> eagle3;        // with kEagle3
  std::shared_ptr<const Assistant> assistant;  // with kAssistant
};

// What the options ask for. Throws if `model` cannot have that.
DraftSource open_draft_source(const Model& model, const LoadOptions& options);

}  // namespace anywarp
