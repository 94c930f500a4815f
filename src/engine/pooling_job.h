#pragma once

#include "engine/request.h"
#include "runtime/loaded_model.h"

namespace anywarp {

constexpr size_t kMaxTexts = 4096;  // of one job

// As aw_texts describes them.
struct Texts {
  const int32_t* tokens;
  std::span<const int32_t> lengths;
  const int32_t* document_lengths;  // may be null
  std::string cache_salt;
};

// Throws unless the model is made for that, and says what it is made for.
void check_task(const ModelConfig& config, Task task);

// Gives an embedding or a score for each text. Throws for a text that is out of range.
Job make_pooling_job(const LoadedModel& model, Task task, const Texts& texts);

}  // namespace anywarp
