#pragma once

#include "engine/doctor/check.h"
#include "engine/loaded_model.h"

namespace anywarp::doctor {

// A small model with random weights, in the options' dtype: its logits, and the tokens that it generates.
std::vector<Check> check_built_in_model(const LoadOptions& options);

// What a model made of a prompt, and then of one more token: after the embedding, after each layer, and the logits.
struct Trace {
  DType dtype;
  bool quantized;
  int64_t hidden_size;
  int64_t vocab_size;
  bool routed;  // it has experts
  std::array<std::vector<Floats>, 2> steps;
};

// With a `guide`, each layer is given the guide's input, so that one layer's fault does not spread to the next.
Trace trace_model(const fs::path& path, LoadOptions options, const Trace* guide = nullptr);

// A check for each stage, in order.
std::vector<Check> compare_traces(const Trace& got, const Trace& expected);

}  // namespace anywarp::doctor
