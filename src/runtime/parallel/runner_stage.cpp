// The runner's part as one stage of a pipeline.
#include "ops/rows/copy.h"
#include "ops/rows/embedding.h"
#include "runtime/graph_keys.h"
#include "runtime/runner.h"

namespace anywarp {
namespace {

// Of the residual stream that comes back to the first stage.
int64_t returned_rows(const StepInput& input, const StageShare& stage) {
  int64_t rows = 0;
  for (const ops::BatchItem& item : input.items)
    rows += stage.returns_logit_rows ? item.logit_rows : std::ssize(item.tokens);
  return rows;
}

bool is_last(const StageShare& stage) { return stage.index + 1 == stage.count; }

// `result` is what the layers returned: the whole `stream`, or its logit rows.
void put_logit_rows_first(Workspace& workspace, const Tensor& stream, Tensor result, const Tensor& rows) {
  if (rows.count() == 0 || rows.count() == stream.size(0)) return;
  if (result.size(0) > rows.count()) {
    result = workspace.take(DType::kFloat32, {rows.count(), stream.size(1)});
    ops::gather_rows(result, stream, rows);
  }
  ops::copy(stream.rows(0, rows.count()), result);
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
  const StageShare& stage = pipeline_.sharding().stage;
  return relay.give(is_last(stage) ? returned_rows(input, stage) : batch.tokens);
}

void Runner::enqueue_head(const StepInput& input, bool replayed, std::span<const std::byte> payload) {
  relay_.value().take(payload, returned_rows(input, pipeline_.sharding().stage));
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
  const StageShare& stage = pipeline_.sharding().stage;
  with_images.only_logits = is_last(stage) && stage.returns_logit_rows;
  if (pipeline_.has_ends()) {
    const Workspace::Scope of_embedding(workspace_);
    relay.fill(pipeline_.enter(with_images));
  }
  const Tensor result = pipeline_.run_layers(with_images, parts.carried);
  if (with_images.only_logits) put_logit_rows_first(workspace_, parts.carried.hidden, result, batches[0].logit_rows);
  if (drafts_ && !drafts_->has_head()) drafts_->read({pass.step, items, pass.last_tokens}, {});
}

Tensor Runner::forward_head(std::span<const ops::Batch> batches, std::span<const ops::BatchItem> items,
                            const DebugHooks& hooks) {
  if (!pipeline_.has_ends()) return {};
  const bool only_logits = pipeline_.sharding().stage.returns_logit_rows;
  const Relay::Parts parts = relay_.value().parts(only_logits ? batches[0].logit_rows.count() : batches[0].tokens);
  const Pass pass{{workspace_, batches, caches_.tensors(), hooks}, items, sampler_.last_tokens(), parts.taps};
  if (drafts_ && drafts_->has_head()) drafts_->read(pass, parts.carried.hidden);
  return pipeline_.logits(pass, parts.carried.hidden);
}

}  // namespace anywarp
