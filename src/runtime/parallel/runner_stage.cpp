// The runner's part as one stage of a pipeline.
#include "runtime/graph_keys.h"
#include "runtime/runner.h"

namespace anywarp {
namespace {

int64_t tokens_in(const StepInput& input) {
  int64_t tokens = 0;
  for (const ops::BatchItem& item : input.items) tokens += std::ssize(item.tokens);
  return tokens;
}

}  // namespace

std::span<const std::byte> Runner::run_layers(const StepInput& input, bool replayed,
                                              std::span<const std::byte> payload) {
  Relay& relay = relay_.value();
  if (drafts_) drafts_->draft(input.items, may_replay(), input.draft_observer);
  const std::vector<ops::Batch> batches = batches_.upload(input.items, groups_);
  const ops::Batch& batch = batches[0];
  if (offload_ != nullptr) offload_->begin_step(batch.tokens);
  if (!pipeline_.has_ends()) relay.take(payload, batch.tokens);
  const auto work = [&] { forward_layers(batches, input.items); };
  replayed ? device_.replay(graph_key(batch.drafts > 0 ? Graph::kVerifyLayers : Graph::kLayers, batch.tokens), work)
           : work();
  return relay.give(batch.tokens);
}

void Runner::enqueue_head(const StepInput& input, bool replayed, std::span<const std::byte> payload) {
  relay_.value().take(payload, tokens_in(input));
  enqueue(input, replayed);
}

// A draft model runs here, in order with the passes that make its drafts. A head needs the last layer's output.
void Runner::forward_layers(std::span<const ops::Batch> batches, std::span<const ops::BatchItem> items) {
  const Workspace::Scope scope(workspace_);
  const DebugHooks no_hooks;
  const Relay& relay = relay_.value();
  const Relay::Parts parts = relay.parts(batches[0].tokens);
  const ImageRows images = begin_pass(batches, items);
  const Pass pass{{workspace_, batches, caches_.tensors(), no_hooks}, items, sampler_.last_tokens(), parts.taps};
  Pass with_images = pass;
  with_images.images = &images;
  if (pipeline_.has_ends()) {
    const Workspace::Scope of_embedding(workspace_);
    relay.fill(pipeline_.enter(with_images));
  }
  pipeline_.run_layers(with_images, parts.carried);
  if (drafts_ && !drafts_->has_head()) drafts_->read({pass.step, items, pass.last_tokens}, {});
}

Tensor Runner::forward_head(std::span<const ops::Batch> batches, std::span<const ops::BatchItem> items,
                            const DebugHooks& hooks) {
  if (!pipeline_.has_ends()) return {};
  const Relay::Parts parts = relay_.value().parts(batches[0].tokens);
  const Pass pass{{workspace_, batches, caches_.tensors(), hooks}, items, sampler_.last_tokens(), parts.taps};
  if (drafts_ && drafts_->has_head()) drafts_->read(pass, parts.carried.hidden);
  return pipeline_.logits(pass, parts.carried.hidden);
}

}  // namespace anywarp
