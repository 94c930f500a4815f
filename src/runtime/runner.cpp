#include "runtime/runner.h"

#include <algorithm>

#include "ops/dispatch.h"
#include "runtime/graph_keys.h"

namespace anywarp {
namespace {

// The model has one graph for each batch size. The sampler has one for each batch size and each combination of sampling
// options. Those are too many to keep, so only the latest are kept.
constexpr int kSamplerGraphs = 128;
constexpr int64_t kSamplerGraphNodes = 14;
constexpr int64_t kGraphNodeBytes = 12 << 10;  // of the card's memory. An H100's driver takes about a third of that

// Steps with drafts have graphs of their own, up to this many tokens. Longer ones hide the time of their launches.
constexpr int kMaxReplayVerified = 16;

uint64_t model_graph_key(const ops::Batch& batch) {
  return graph_key(batch.drafts > 0 ? Graph::kVerify : Graph::kDecode, batch.tokens);
}

ops::BatchItem dry_item(int tokens, int logit_rows, int groups) {
  return {.tokens = std::vector<int32_t>(tokens),
          .pages = std::vector<int32_t>(groups * ceil_div(tokens, kPageTokens)),
          .logit_rows = logit_rows,
          .sampling = {.temperature = 1, .top_k = 1, .top_p = 0.5F, .repetition_penalty = 1}};
}

ops::BatchItem dry_item_with_drafts(int drafts, int groups) {
  ops::BatchItem item = dry_item(1 + drafts, 1 + drafts, groups);
  item.drafts = drafts;
  return item;
}

ops::BatchItem dry_item_with_image(const VisionSpec& spec, int groups) {
  ops::BatchItem item = dry_item(1, 1, groups);
  item.images = {{.count = 1}};
  item.axis_positions.resize(spec.has_axes() ? ops::kPositionAxes : 0);
  return item;
}

}  // namespace

Runner::Runner(Device& device, const Pipeline& pipeline, const CacheStore& caches, Offload* offload, int vocab_size,
               const Limits& limits, const DraftNetwork* network, int most_drafts, VisionRunner* vision)
    : device_(device),
      pipeline_(pipeline),
      caches_(caches),
      offload_(offload),
      vision_(vision),
      groups_(static_cast<int>(caches.groups().size())),
      workspace_(device),
      batches_(device),
      sampler_(device, pipeline.pooling() != nullptr || !pipeline.has_ends() ? 1 : vocab_size, limits) {
  if (limits.stages > 1) relay_.emplace(device, pipeline.config(), pipeline.sharding(), limits);
  if (pipeline.pooling() != nullptr) pooled_.emplace(*pipeline.pooling(), device);
  if (network != nullptr) drafts_.emplace(*network, workspace_, caches, sampler_, limits, most_drafts);
  // A repeated row would move a recurrent state on twice.
  if (offload == nullptr && !relay_ && !drafts_ && !caches.has_states() && model_graphs(limits) > 0)
    most_padded_ = std::min(limits.sequences, ops::kMaxGraphTokens);
  device.dry_run(
      [&] { offload != nullptr ? offload->link().host().dry_run([&] { dry_run(limits); }) : dry_run(limits); });
}

// Runs a step at each size where the choice of kernel changes. Together they use every kernel and the peak scratch.
void Runner::dry_run(const Limits& limits) {
  const int rows = std::min(limits.logit_rows, limits.batch_tokens);
  std::vector<std::vector<ops::BatchItem>> steps = {{dry_item(1, 1, groups_)}};
  std::vector<int> sizes(ops::kTokenRanges.begin(), ops::kTokenRanges.end());
  sizes.insert(sizes.end(), {5, ops::kMaxReplayTokens + 1, 512, 1024, 2048, limits.batch_tokens});
  for (const int tokens : sizes) {
    if (tokens < 2 || tokens > limits.batch_tokens) continue;
    steps.push_back({dry_item(tokens, std::min(rows, tokens), groups_)});
    if (tokens > 2)
      steps.push_back({dry_item(1, 1, groups_), dry_item(tokens - 1, std::min(rows - 1, tokens - 2), groups_)});
  }
  if (device_.is_gpu() && !pooled_)
    steps.emplace_back(std::min(limits.sequences, kMaxPartedSequences), dry_item(1, 1, groups_));
  if (limits.drafts > 0) {
    const int longest = std::min(rows, kMaxDrafts + 1);
    for (const int tokens : {std::min({longest, limits.drafts + 1, kMaxReplayVerified}), longest})
      steps.push_back({dry_item_with_drafts(tokens - 1, groups_)});
  }
  if (vision_ != nullptr) {
    vision_->dry_run(workspace_);
    steps.push_back({dry_item_with_image(vision_->spec(), groups_)});
  }
  for (std::vector<ops::BatchItem>& items : steps) {
    for (const int least_streamed : {0, INT32_MAX}) {
      if (offload_ != nullptr) offload_->stream_from(least_streamed);
      const std::vector<ops::Batch> batches = batches_.upload(items, groups_);
      if (drafts_) drafts_->follow(batches, false);
      const Workspace::Scope scope(workspace_);
      const int64_t launches_before = noted_launches(device_);
      const int64_t blas_calls_before = noted_blas_calls(device_);
      if (relay_) {
        relay_->take({}, batches[0].tokens);
        forward_layers(batches, items);
      }
      const Tensor logits = forward(batches, items);
      const bool verifies = batches[0].drafts > 0;
      int64_t& nodes = verifies ? verify_graph_nodes_ : graph_nodes_;
      if (batches[0].tokens <= ops::kMaxGraphTokens && noted_blas_calls(device_) > blas_calls_before) most_padded_ = 0;
      if (items.size() == 1 &&
          batches[0].tokens <= (verifies ? kMaxReplayVerified : std::max(most_padded_, ops::kMaxReplayTokens)))
        nodes = std::max(nodes, noted_launches(device_) - launches_before);
      if (logits && !pooled_) sampler_.draw(logits, batches[0]);
      items[0].mask = {1};  // the second time, with the kernels for masks and logprobs
      items[0].alternatives = 0;
    }
  }
  if (drafts_) drafts_->dry_run(dry_item(1, 1, groups_), limits);
}

int Runner::model_graphs(const Limits& limits) const {
  const bool records = device_.is_gpu() && ops::gpu_of(device_)->target().features.graphs;
  const auto padded = static_cast<int>(ceil_div(std::max(0, most_padded_ - ops::kMaxReplayTokens), ops::kGraphPadding));
  return records && may_replay() && !pooled_ ? std::min(limits.sequences, ops::kMaxReplayTokens) + padded : 0;
}

// A card that leaves a part to the host has better use for their memory.
int Runner::verify_graphs(const Limits& limits) const {
  if (model_graphs(limits) == 0 || limits.drafts == 0 || offload_ != nullptr) return 0;
  return std::min(limits.sequences + limits.drafts, kMaxReplayVerified) - 1;
}

int64_t Runner::scratch_bytes(const Limits& limits) const {
  const int64_t graphs = model_graphs(limits);
  int64_t nodes = graphs * graph_nodes_ + verify_graphs(limits) * verify_graph_nodes_ +
                  (graphs > 0 ? (graphs + kSamplerGraphs) * kSamplerGraphNodes : 0);
  if (drafts_) nodes += drafts_->graph_nodes(model_graphs(limits) + verify_graphs(limits));
  return workspace_.bytes() + sampler_.bytes() + (drafts_ ? drafts_->bytes() : 0) +
         (vision_ != nullptr ? vision_->bytes() : 0) + (offload_ != nullptr ? offload_->card_bytes() : 0) +
         (relay_ ? relay_->bytes() : 0) + nodes * kGraphNodeBytes;
}

void Runner::allocate(const Limits& limits) {
  workspace_.allocate();
  sampler_.allocate();
  if (pooled_) pooled_->allocate(limits.logit_rows);
  const int64_t batch_bytes = ops::BatchBuffer::bytes_for(limits.sequences, limits.batch_tokens, limits.logit_rows,
                                                          limits.sequences * ceil_div(limits.positions, kPageTokens),
                                                          sampler_.vocab_size(), groups_);
  batches_.allocate(batch_bytes);
  if (offload_ != nullptr) offload_->allocate(batch_bytes);
  if (drafts_) drafts_->allocate(limits);
  if (vision_ != nullptr) vision_->allocate();
  if (relay_) relay_->allocate(limits);
  const int graphs = model_graphs(limits) + verify_graphs(limits);
  device_.limit_graphs(graphs * (relay_ ? 2 : 1) + (drafts_ ? drafts_->graphs(graphs) : 0) + kSamplerGraphs);
}

ImageRows Runner::begin_pass(std::span<const ops::Batch> batches, std::span<const ops::BatchItem> items) {
  ImageRows images = vision_ != nullptr ? vision_->prepare(workspace_, items) : ImageRows{};
  if (offload_ != nullptr && offload_->streams(batches[0].tokens)) offload_->stream()->begin_step();
  return images;
}

Tensor Runner::forward(std::span<const ops::Batch> batches, std::span<const ops::BatchItem> items,
                       const DebugHooks& hooks) {
  if (relay_) return forward_head(batches, items, hooks);
  const ImageRows images = begin_pass(batches, items);
  const Pass pass{{workspace_, batches, caches_.tensors(), hooks},
                  items,
                  sampler_.last_tokens(),
                  drafts_ ? drafts_->taps(batches[0].tokens) : Taps{}};
  Pass with_images = pass;  // a draft model has only the tokens that hold their places
  with_images.images = &images;
  // Ranks would have to agree on it, and only the first knows all of this.
  with_images.only_logits = !drafts_ && !pooled_ && !hooks.stream && pipeline_.sharding().ranks == 1 &&
                            std::ranges::all_of(items, [](const ops::BatchItem& item) { return item.images.empty(); });
  const Tensor hidden = pipeline_.hidden_states(with_images);
  if (drafts_) drafts_->read(pass, hidden);
  return pipeline_.logits(pass, hidden);
}

bool Runner::replays(const StepInput& input) const {
  if (pooled_) return false;
  int drafts = 0;
  for (const ops::BatchItem& item : input.items) {
    if (!item.decodes() || item.logit_rows == 0 || !item.images.empty()) return false;
    drafts += item.drafts;
  }
  if (drafts > 0 && offload_ != nullptr) return false;
  // The launches of recurrent layers depend on where the drafts start.
  if (drafts > 0 && input.items[0].drafts == 0 && caches_.has_states()) return false;
  return std::ssize(input.items) + drafts <=
             (drafts > 0 ? kMaxReplayVerified : std::max(most_padded_, ops::kMaxReplayTokens)) &&
         input.copies.empty() && may_replay();
}

void Runner::enqueue(const StepInput& input, bool replayed) {
  for (const StepInput::History& history : input.histories) sampler_.set_history(history);
  if (replayed && std::ssize(input.items) > ops::kMaxReplayTokens) return enqueue_padded(input.items);
  if (drafts_ && !relay_) drafts_->draft(input.items, may_replay(), input.draft_observer);
  const std::vector<ops::Batch> batches = batches_.upload(input.items, groups_);
  const bool sampled = compute(input, batches, replayed);
  if (drafts_) drafts_->follow(batches, replayed);
  sampler_.queue_result(sampled ? batches.data() : nullptr);
}

// The shortest sequence is repeated up to a size that has a graph. Its copies cache what it does, and draw nothing.
void Runner::enqueue_padded(std::vector<ops::BatchItem> items) {
  const int64_t count = std::ssize(items);
  const ops::BatchItem& shortest = *std::ranges::min_element(items, {}, &ops::BatchItem::cached);
  items.resize(std::min<int64_t>(round_up(count, ops::kGraphPadding), most_padded_),
               {.tokens = shortest.tokens,
                .cached = shortest.cached,
                .pages = shortest.pages,
                .logit_rows = 1,
                .position_shift = shortest.position_shift});
  const std::vector<ops::Batch> batches = batches_.upload(items, groups_);
  const Workspace::Scope scope(workspace_);
  const Tensor logits = replay_forward(batches, items);
  ops::Batch drawing = batches[0];
  drawing.sampling.resize(count);
  if (!drawing.extras.empty()) drawing.extras.resize(count);
  if (logits) sampler_.draw(logits.rows(0, count), drawing);
  sampler_.queue_result(logits ? &drawing : nullptr);
}

Tensor Runner::replay_forward(std::span<const ops::Batch> batches, std::span<const ops::BatchItem> items) {
  const uint64_t key = model_graph_key(batches[0]);
  device_.replay(key, [&] { replayed_logits_[key] = forward(batches, items); });
  return replayed_logits_.at(key);
}

StepResult Runner::collect() {
  StepResult result = sampler_.collect();
  if (pooled_) result.pooled = pooled_->collect();
  return result;
}

// The model and the sampler. False if nothing was drawn, as on the ranks that get no logits.
bool Runner::compute(const StepInput& input, std::span<const ops::Batch> batches, bool replayed) {
  const ops::Batch& batch = batches[0];
  if (offload_ != nullptr) offload_->begin_step(batch.tokens);
  const Workspace::Scope scope(workspace_);
  if (pooled_) {
    pooled_->queue(forward(batches, input.items));
    return false;
  }
  Tensor logits;
  if (replayed) {
    logits = replay_forward(batches, input.items);
    if (logits)
      device_.replay(Sampler::graph_after(model_graph_key(batch), batch), [&] { sampler_.draw(logits, batch); });
  } else {
    logits = forward(batches, input.items);
    if (logits) sampler_.draw(logits, batch);
  }
  for (const auto& [item, to] : input.copies) {
    int64_t row = 0;
    for (int before = 0; before < item; ++before) row += input.items[before].logit_rows;
    logits.rows(row, input.items[item].logit_rows).download(to + input.items[item].cached * logits.size(1));
  }
  return static_cast<bool>(logits);
}

void Runner::trace(const ops::BatchItem& item, const DebugHooks& hooks) {
  if (offload_ != nullptr) offload_->begin_step(static_cast<int>(item.tokens.size()));
  const Workspace::Scope scope(workspace_);
  hooks.stream(forward(batches_.upload({&item, 1}, groups_), {&item, 1}, hooks));
}

}  // namespace anywarp
