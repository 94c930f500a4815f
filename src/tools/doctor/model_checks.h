#pragma once

#include "runtime/loaded_model.h"
#include "tools/doctor/check.h"

namespace anywarp::doctor {

// A small model with random weights, in the options' dtype: its logits, and the tokens that it generates.
std::vector<Check> check_built_in_model(const LoadOptions& options);

// What one step made after the embedding, after a layer, or at the end.
struct Stage {
  Floats values;
  std::vector<int32_t> route_ids;  // [tokens, chosen], if the layer has experts
  Floats route_weights;
  int64_t rerouted = 0;  // tokens that chose other experts than the guide's
};

// What a model made of a prompt, and then of one more token.
struct Trace {
  DType dtype;
  bool quantized;
  int64_t hidden_size;
  int64_t vocab_size;
  std::array<std::vector<Stage>, 2> steps;
};

// With a `guide`, each layer is given the guide's input, so that one layer's fault does not spread to the next, and a
// token that rounding sent to other experts is given the guide's.
Trace trace_model(const fs::path& path, LoadOptions options, const Trace* guide = nullptr);

// A check for each stage, in order.
std::vector<Check> compare_traces(const Trace& got, const Trace& expected);

}  // namespace anywarp::doctor
