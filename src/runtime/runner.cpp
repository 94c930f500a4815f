#include "runtime/runner.h"

#include <algorithm>

#include "ops/dispatch.h"

namespace anywarp {
namespace {

// The model has one graph for each batch size. The sampler has one for each batch size and each combination of sampling
// options. Those are too many to keep, so only the latest are kept.
constexpr int kSamplerGraphs = 128;
constexpr int64_t kSamplerGraphNodes = 14;
constexpr int64_t kGraphNodeBytes = 12 << 10;  // of the card's memory. An H100's driver takes about a third of that

ops::BatchItem dry_item(int tokens, int logit_rows, int groups) {
  return {.tokens = std::vector<int32_t>(tokens),
          .pages = std::vector<int32_t>(groups * ceil_div(tokens, kPageTokens)),
          .logit_rows = logit_rows,
          .sampling = {.temperature = 1, .top_k = 1, .top_p = 0.5F, .repetition_penalty = 1}};
}

int64_t launches_on(Device& device) { return device.is_gpu() ? ops::gpu_of(device)->noted_launches() : 0; }

}  // namespace

Runner::Runner(Device& device, const Pipeline& pipeline, const CacheStore& caches, Offload* offload, int vocab_size,
               const Limits& limits)
    : device_(device),
      pipeline_(pipeline),
      caches_(caches),
      offload_(offload),
      groups_(static_cast<int>(caches.groups().size())),
      workspace_(device),
      batches_(device),
      sampler_(device, vocab_size, limits) {
  device.dry_run(
      [&] { offload != nullptr ? offload->link().host().dry_run([&] { dry_run(limits); }) : dry_run(limits); });
}

// Runs a step at each size where the choice of kernel changes. Together they use every kernel and the peak scratch.
void Runner::dry_run(const Limits& limits) {
  const int rows = std::min(limits.logit_rows, limits.batch_tokens);
  std::vector<std::vector<ops::BatchItem>> steps = {{dry_item(1, 1, groups_)}};
  for (const int tokens : {2, 5, 16, 32, 48, ops::kMaxReplayTokens, ops::kMaxReplayTokens + 1, 128, 192, 256, 512, 1024,
                           2048, limits.batch_tokens}) {
    if (tokens < 2 || tokens > limits.batch_tokens) continue;
    steps.push_back({dry_item(tokens, std::min(rows, tokens), groups_)});
    if (tokens > 2)
      steps.push_back({dry_item(1, 1, groups_), dry_item(tokens - 1, std::min(rows - 1, tokens - 2), groups_)});
  }
  for (std::vector<ops::BatchItem>& items : steps) {
    for (const int least_streamed : {0, INT32_MAX}) {
      if (offload_ != nullptr) offload_->stream_from(least_streamed);
      const Workspace::Scope scope(workspace_);
      const std::vector<ops::Batch> batches = batches_.upload(items, groups_);
      const int64_t launches_before = launches_on(device_);
      const Tensor logits = forward(batches, items);
      if (items.size() == 1 && batches[0].tokens <= ops::kMaxReplayTokens)
        graph_nodes_ = std::max(graph_nodes_, launches_on(device_) - launches_before);
      if (logits) sampler_.draw(logits, batches[0]);
      items[0].mask = {1};  // the second time, with the kernels for masks and logprobs
      items[0].alternatives = 0;
    }
  }
}

int Runner::model_graphs(const Limits& limits) const {
  const bool records = device_.is_gpu() && ops::gpu_of(device_)->target().features.graphs;
  return records && (offload_ == nullptr || offload_->batches() == nullptr)
             ? std::min(limits.sequences, ops::kMaxReplayTokens)
             : 0;
}

int64_t Runner::scratch_bytes(const Limits& limits) const {
  const int64_t graphs = model_graphs(limits);
  const int64_t nodes = graphs * graph_nodes_ + (graphs > 0 ? (graphs + kSamplerGraphs) * kSamplerGraphNodes : 0);
  return workspace_.bytes() + sampler_.bytes() + (offload_ != nullptr ? offload_->card_bytes() : 0) +
         nodes * kGraphNodeBytes;
}

void Runner::allocate(const Limits& limits) {
  workspace_.allocate();
  sampler_.allocate();
  const int64_t batch_bytes = ops::BatchBuffer::bytes_for(limits.sequences, limits.batch_tokens, limits.logit_rows,
                                                          limits.sequences * ceil_div(limits.positions, kPageTokens),
                                                          sampler_.vocab_size(), groups_);
  batches_.allocate(batch_bytes);
  if (offload_ != nullptr) offload_->allocate(batch_bytes);
  device_.limit_graphs(model_graphs(limits) + kSamplerGraphs);
}

Tensor Runner::forward(std::span<const ops::Batch> batches, std::span<const ops::BatchItem> items,
                       const DebugHooks& hooks) {
  if (offload_ != nullptr && offload_->streams(batches[0].tokens)) offload_->stream()->begin_step();
  return pipeline_.forward({{workspace_, batches, caches_.tensors(), hooks}, items, sampler_.last_tokens()});
}

bool Runner::replays(const StepInput& input) const {
  const auto decodes = [](const ops::BatchItem& item) { return item.tokens.size() == 1 && item.logit_rows == 1; };
  return input.items.size() <= ops::kMaxReplayTokens && std::ranges::all_of(input.items, decodes) &&
         input.copies.empty() && (offload_ == nullptr || offload_->batches() == nullptr);
}

void Runner::enqueue(const StepInput& input, bool replayed) {
  for (const StepInput::History& history : input.histories) sampler_.set_history(history);
  const std::vector<ops::Batch> batches = batches_.upload(input.items, groups_);
  const ops::Batch& batch = batches[0];
  const Workspace::Scope scope(workspace_);
  Tensor logits;
  if (replayed) {
    device_.replay(batch.tokens, [&] { replayed_logits_[batch.tokens] = forward(batches, input.items); });
    logits = replayed_logits_.at(batch.tokens);
    if (logits)
      device_.replay((Sampler::variant_of(batch) + 1) << 32 | batch.tokens, [&] { sampler_.draw(logits, batch); });
  } else {
    logits = forward(batches, input.items);
    if (logits) sampler_.draw(logits, batch);
  }
  for (const auto& [item, to] : input.copies) {
    int64_t row = 0;
    for (int before = 0; before < item; ++before) row += input.items[before].logit_rows;
    logits.rows(row, input.items[item].logit_rows).download(to + input.items[item].cached * logits.size(1));
  }
  sampler_.queue_result(logits ? &batch : nullptr);  // only rank 0 has logits
}

void Runner::trace(const ops::BatchItem& item, const DebugHooks& hooks) {
  const Workspace::Scope scope(workspace_);
  hooks.stream(forward(batches_.upload({&item, 1}, groups_), {&item, 1}, hooks));
}

}  // namespace anywarp
