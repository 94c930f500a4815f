// What the scheduler hands to the runtime for one step, and what it gets back.
#pragma once

#include "kernels/shared/logprobs.h"
#include "ops/batch.h"

namespace anywarp {

struct StepInput {
  // A sequence with penalties that is new to its slot, or whose drafts were rejected. The slot's history is replaced
  // before the step.
  struct History {
    int slot;
    std::span<const int32_t> prompt;
    std::span<const int32_t> answer;
    std::vector<int32_t> only;  // if not empty, the entries of all other tokens are right already
  };

  // Rows of the step's logits that a request wants whole.
  struct LogitsCopy {
    int item;
    float* to;  // [positions, vocabulary]
  };

  std::vector<ops::BatchItem> items;  // those of one token first, then those with drafts
  std::vector<History> histories;     // valid until the step is queued
  std::vector<LogitsCopy> copies;

  // For debugging: sees the logits of each pass of a draft network, [sequences that still draft, vocabulary].
  std::function<void(const Tensor&)> draft_observer;
};

// For each logit row of the step, and perhaps some more.
struct StepResult {
  std::span<const int32_t> tokens;
  const TokenLogprobs* logprobs = nullptr;  // valid for the rows that asked
  std::span<const int32_t> last_tokens;     // after a step with drafts: what its ids that are last_token_of() stood for
  std::span<const float> pooled;  // in place of the tokens: an embedding or a score for each logit row, and no more
};

}  // namespace anywarp
