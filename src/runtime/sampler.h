#pragma once

#include <array>

#include "ops/sampling/sample.h"
#include "runtime/limits.h"
#include "runtime/step_input.h"

namespace anywarp {

// Draws tokens from logits on the device, and brings them and their logprobs to the host.
class Sampler {
 public:
  Sampler(Device& device, int vocab_size, const Limits& limits);

  int64_t bytes() const { return workspace_.bytes() + storage_->bytes(); }
  void allocate();

  int64_t vocab_size() const { return state_.history.size(1); }
  // An entry for each slot, and then one for each draft that the device makes for a step.
  const Tensor& last_tokens() const { return state_.last_tokens; }
  const Tensor& drawn() const { return drawn_; }  // by logit row
  void set_history(const StepInput::History& history);

  // The key of the graph that draws from the logits of the graph `key`. Batches that need the same kernels share it.
  static uint64_t graph_after(uint64_t key, const ops::Batch& batch);
  void draw(const Tensor& logits, const ops::Batch& batch);

  // Ends a step: queues the copy of its tokens to the host. `batch` is null on a rank that does not sample.
  void queue_result(const ops::Batch* batch);
  // Waits for the oldest step in flight. There may be two.
  StepResult collect();

 private:
  struct Result {
    std::shared_ptr<std::byte> tokens;
    std::shared_ptr<std::byte> logprobs;
    std::shared_ptr<std::byte> last_tokens;
    std::unique_ptr<Event> done;
  };

  Workspace workspace_;  // separate from the model's, so that a replayed step cannot overwrite the logits
  std::shared_ptr<Storage> storage_;
  ops::SamplerState state_;
  Tensor drawn_;
  Tensor logprobs_;
  std::array<Result, 2> results_;
  int64_t queued_ = 0;
  int64_t collected_ = 0;
};

}  // namespace anywarp
