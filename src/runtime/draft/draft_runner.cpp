#include "runtime/draft/draft_runner.h"

#include <algorithm>

#include "ops/rows/embedding.h"
#include "runtime/graph_keys.h"

namespace anywarp {
namespace {

constexpr int kMaxReplayDrafting = 8;  // sequences

// The item of the pass that makes draft number `index` of `step`.
ops::BatchItem item_of_draft(const ops::BatchItem& step, int index, const DraftNetwork& network) {
  const int lag = network.feature_width() > 0 ? 1 : 0;
  ops::BatchItem item{.tokens = {step.tokens[index]},
                      .cached = step.cached + (network.has_cache() ? index : 0) - lag,
                      .pages = step.pages,
                      .logit_rows = 1,
                      .sampling = step.sampling,
                      .state = step.state_at(index + 1)};  // borrowed: the step itself must start from the old state
  item.position_shift = step.position_shift + (network.has_cache() ? 0 : 1);
  if (index == 0) item.state.from = step.state.from;
  SamplingRow& row = item.sampling;
  row.position += index;
  row.slot = -1 - step.tokens[index + 1];
  row.repetition_penalty = 1;
  row.presence_penalty = row.frequency_penalty = 0;
  return item;
}

}  // namespace

DraftRunner::DraftRunner(const DraftNetwork& network, Workspace& workspace, const CacheStore& caches, Sampler& sampler,
                         const Limits& limits, int most_drafts)
    : network_(network),
      workspace_(workspace),
      caches_(caches),
      sampler_(sampler),
      most_drafts_(most_drafts),
      most_sequences_(std::min({limits.sequences, limits.drafts, (kMaxDrafts + 1) / 2})),
      storage_(std::make_shared<Storage>(workspace.device())),
      step_features_(Tensor::append_to(storage_, DType::kFloat32, {limits.batch_tokens, network.feature_width()})),
      draft_features_(Tensor::append_to(storage_, DType::kFloat32, {most_sequences_, network.feature_width()})),
      previous_rows_(Tensor::append_to(storage_, DType::kInt32, {most_sequences_})),
      batches_(workspace.device()) {
  if (limits.stages > 1 && has_head())
    kept_features_ = Tensor::append_to(storage_, DType::kFloat32,
                                       {limits.steps_in_pipeline(), limits.logit_rows, network.feature_width()});
}

void DraftRunner::dry_run(const ops::BatchItem& single, const Limits& limits) {
  ops::BatchItem item = single;
  item.tokens.push_back(ops::last_token_of(limits.sequences));
  item.cached = item.drafts = 1;
  for (const int sequences : {1, 2, 5, kMaxReplayDrafting, 16, most_sequences_}) {
    const int64_t launches_before = noted_launches(workspace_.device());
    draft(std::vector(std::min(sequences, most_sequences_), item), false, {});
    if (sequences <= kMaxReplayDrafting)
      draft_nodes_ = std::max(draft_nodes_, noted_launches(workspace_.device()) - launches_before);
  }
}

// All the passes of a step are queued at once.
void DraftRunner::allocate(const Limits& limits) {
  storage_->allocate();
  if (kept_features_) {  // the ranks may have agreed on fewer rows
    const int64_t width = network_.feature_width();
    kept_features_ = kept_features_.restride(0, {limits.steps_in_pipeline(), limits.logit_rows, width},
                                             {limits.logit_rows * width, width, 1});
  }
  batches_.allocate(ops::BatchBuffer::bytes_for(most_sequences_, most_sequences_, most_sequences_,
                                                most_sequences_ * ceil_div(limits.positions, kPageTokens), 0,
                                                std::ssize(limits.groups)),
                    most_drafts_);
}

int DraftRunner::graphs(int step_graphs) const {
  return step_graphs == 0
             ? 0
             : std::min(most_sequences_, kMaxReplayDrafting) + (has_head() && network_.has_cache() ? step_graphs : 0);
}

int64_t DraftRunner::graph_nodes(int step_graphs) const {
  return step_graphs == 0 ? 0
                          : std::min(most_sequences_, kMaxReplayDrafting) * draft_nodes_ + step_graphs * follow_nodes_;
}

Pass DraftRunner::pass_of(std::span<const ops::Batch> batches, const Tensor& last_tokens) const {
  return {{workspace_, batches, caches_.tensors(), no_hooks_}, {}, last_tokens};
}

// Those with the most drafts come first, so a sequence has the same row in each of its passes.
void DraftRunner::draft(std::span<const ops::BatchItem> items, bool may_replay,
                        const std::function<void(const Tensor&)>& observer) {
  std::vector<const ops::BatchItem*> drafting;
  for (const ops::BatchItem& item : items) {
    if (item.drafts > 0) drafting.push_back(&item);
  }
  if (drafting.empty()) return;
  std::ranges::stable_sort(drafting, std::greater<>(), &ops::BatchItem::drafts);
  if (has_head()) {
    std::vector<int32_t> rows(drafting.size());
    std::ranges::transform(drafting, rows.begin(), &ops::BatchItem::previous_row);
    previous_rows_.rows(0, std::ssize(rows)).upload(rows.data());
    const int64_t width = network_.feature_width();
    ops::gather_rows(draft_features_.rows(0, std::ssize(rows)),
                     kept_features_ ? kept_features_.reshape({kept_features_.count() / width, width}) : step_features_,
                     previous_rows_.rows(0, std::ssize(rows)));
  }
  for (int index = 0; index < drafting[0]->drafts; ++index) {
    std::vector<ops::BatchItem> pass;
    for (const ops::BatchItem* item : drafting) {
      if (index < item->drafts) pass.push_back(item_of_draft(*item, index, network_));
    }
    run_pass(pass, may_replay, observer);
  }
}

void DraftRunner::run_pass(std::span<const ops::BatchItem> items, bool may_replay,
                           const std::function<void(const Tensor&)>& observer) {
  const std::vector<ops::Batch> batches = batches_.upload(items, std::ssize(caches_.groups()));
  const int tokens = batches[0].tokens;
  const Workspace::Scope scope(workspace_);
  const bool replayed = may_replay && tokens <= kMaxReplayDrafting;
  const uint64_t key = graph_key(Graph::kDraft, tokens);
  const auto forward = [&] {
    return network_.draft(pass_of(batches, sampler_.last_tokens()), draft_features_.rows(0, tokens));
  };
  if (replayed) workspace_.device().replay(key, [&] { replayed_logits_[tokens] = forward(); });
  const Tensor logits = replayed ? replayed_logits_.at(tokens) : forward();
  if (!logits) return;
  if (observer) observer(logits);
  const auto draw = [&] { sampler_.draw(logits, batches[0]); };
  replayed ? workspace_.device().replay(Sampler::graph_after(key, batches[0]), draw) : draw();
}

Taps DraftRunner::taps(int tokens) const {
  const std::span<const int> layers = network_.tapped_layers();
  if (layers.empty()) return {};
  return {layers, workspace_.take(DType::kFloat32, {tokens, std::ssize(layers) * network_.feature_width()})};
}

void DraftRunner::read(const Pass& pass, const Tensor& hidden) const {
  const Workspace::Scope scope(workspace_);
  network_.read(pass, hidden, step_features_.rows(0, pass.step.tokens()));
}

void DraftRunner::keep_features(const ops::Batch& batch) {
  const Tensor turn =
      kept_features_.rows(kept_steps_ % kept_features_.size(0), 1).slice(1, 0, batch.logit_rows.count());
  if (turn.count() > 0)
    ops::gather_rows(turn.restride(0, {turn.size(1), turn.size(2)}, {turn.size(2), 1}), step_features_,
                     batch.logit_rows);
  workspace_.device().execute([&] { ++kept_steps_; });
}

void DraftRunner::follow(std::span<const ops::Batch> batches, bool replayed) {
  if (!has_head()) return;
  Device& device = workspace_.device();
  const ops::Batch& batch = batches[0];
  if (kept_features_) keep_features(batch);
  if (!network_.has_cache()) return;
  const Workspace::Scope scope(workspace_);
  const auto work = [&] { network_.follow(pass_of(batches, sampler_.drawn()), step_features_.rows(0, batch.tokens)); };
  if (replayed)
    return device.replay(graph_key(batch.drafts > 0 ? Graph::kFollowVerify : Graph::kFollow, batch.tokens), work);
  const int64_t launches_before = noted_launches(device);
  work();
  follow_nodes_ = std::max(follow_nodes_, noted_launches(device) - launches_before);
}

}  // namespace anywarp
