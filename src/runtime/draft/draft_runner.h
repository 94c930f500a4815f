#pragma once

#include "runtime/draft/draft_network.h"
#include "runtime/sampler.h"

namespace anywarp {

// Runs a draft network around the model's steps. The drafts stay on the device: each goes to an entry of the sampler's
// last_tokens(), which the next draft and then the model's step name as their input. They are drawn with the noise that
// the model will use at their positions, so they agree with its draws as often as the two distributions allow.
class DraftRunner {
 public:
  DraftRunner(const DraftNetwork& network, Workspace& workspace, const CacheStore& caches, Sampler& sampler,
              const Limits& limits, int most_drafts);

  bool has_head() const { return network_.feature_width() > 0; }

  // Of the passes of draft(), at each size where the choice of kernel changes.
  void dry_run(const ops::BatchItem& single, const Limits& limits);
  int64_t bytes() const { return storage_->bytes(); }
  void allocate(const Limits& limits);

  // The graphs that it keeps beside `step_graphs` of the model, and their launches.
  int graphs(int step_graphs) const;
  int64_t graph_nodes(int step_graphs) const;

  // Before a step: makes its drafts. `observer` may be empty; see StepInput.
  void draft(std::span<const ops::BatchItem> items, bool may_replay,
             const std::function<void(const Tensor&)>& observer);

  // Inside the step's forward pass.
  Taps taps(int tokens) const;
  void read(const Pass& pass, const Tensor& hidden) const;

  // After its tokens are drawn.
  void follow(std::span<const ops::Batch> batches, bool replayed);

 private:
  void run_pass(std::span<const ops::BatchItem> items, bool may_replay,
                const std::function<void(const Tensor&)>& observer);
  Pass pass_of(std::span<const ops::Batch> batches, const Tensor& last_tokens) const;
  void keep_features(const ops::Batch& batch);

  const DraftNetwork& network_;
  Workspace& workspace_;
  const CacheStore& caches_;
  Sampler& sampler_;
  int most_drafts_;
  int most_sequences_;  // that draft in one step
  std::shared_ptr<Storage> storage_;
  Tensor step_features_;   // of each token of the model's latest step
  Tensor draft_features_;  // of each sequence that is drafting
  Tensor previous_rows_;   // where those start in the former
  // In a pipeline a sequence's latest step is not the model's, so they start here: [steps in flight, logit rows,
  // width].
  Tensor kept_features_;
  int64_t kept_steps_ = 0;
  ops::BatchBuffer batches_;
  const DebugHooks no_hooks_;
  std::map<int, Tensor> replayed_logits_;  // by batch size
  int64_t draft_nodes_ = 0;                // launches of one graph, as dry runs counted them
  int64_t follow_nodes_ = 0;
};

}  // namespace anywarp
