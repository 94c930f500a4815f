// What the scheduler hands to the runtime for one step, and what it gets back.
#pragma once

#include "kernels/shared/logprobs.h"
#include "ops/batch.h"

namespace anywarp {

struct StepInput {
  // A sequence with penalties that is new to its slot. The slot's history is replaced before the step.
  struct History {
    int slot;
    std::span<const int32_t> prompt;
    std::span<const int32_t> answer;
  };

  // Rows of the step's logits that a request wants whole.
  struct LogitsCopy {
    int item;
    float* to;  // [positions, vocabulary]
  };

  std::vector<ops::BatchItem> items;  // those of one token first
  std::vector<History> histories;     // valid until the step is queued
  std::vector<LogitsCopy> copies;
};

// For each logit row of the step, and perhaps some more.
struct StepResult {
  std::span<const int32_t> tokens;
  const TokenLogprobs* logprobs = nullptr;  // valid for the rows that asked
};

}  // namespace anywarp
