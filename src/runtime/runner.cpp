#include "runtime/runner.h"

#include <algorithm>

#include "core/math.h"
#include "ops/sampling/logprobs.h"

namespace anywarp {

Runner::Runner(Device& device, const Decoder& model, DType dtype, int vocab_size, const Limits& limits,
               const Placement& placement)
    : device_(device),
      model_(model),
      dtype_(dtype),
      workspace_(device),
      batches_(device),
      link_(placement.host != nullptr ? std::make_unique<ops::HostLink>(device, *placement.host) : nullptr),
      host_batches_(model.card_layers() < std::ssize(model.layers()) ? std::make_unique<ops::BatchBuffer>(link_->host())
                                                                     : nullptr),
      stream_(placement.streams ? std::make_unique<ops::ExpertStream>(device) : nullptr),
      state_(std::make_shared<Storage>(device)),
      sampler_{.history = Tensor::append_to(state_, DType::kInt32, {limits.sequences, vocab_size}),
               .last_tokens = Tensor::append_to(state_, DType::kInt32, {limits.sequences})},
      drawn_(Tensor::append_to(state_, DType::kInt32, {limits.logit_rows})),
      logprobs_(Tensor::append_to(state_, DType::kInt32, {limits.logit_rows, ops::kLogprobsWords})) {
  lay_out_cache(1, 1);
  device.dry_run([&] { link_ ? link_->host().dry_run([&] { dry_run(limits); }) : dry_run(limits); });
}

void Runner::lay_out_cache(int pages, int states) {
  cache_ = std::make_shared<Storage>(device_);
  if (link_) host_cache_ = std::make_shared<Storage>(link_->host());
  caches_.clear();
  for (const auto& layer : model_.layers()) {
    const bool on_card = std::ssize(caches_) < model_.card_layers();
    const std::shared_ptr<Storage>& storage = on_card ? cache_ : host_cache_;
    const Keeps keeps = layer->keeps();
    caches_.push_back(keeps.state_floats > 0 ? Tensor::append_to(storage, DType::kFloat32, {states, keeps.state_floats})
                                             : Tensor::append_to(storage, dtype_, {pages, keeps.page_elements}));
  }
}

Runner::CacheSizes Runner::sizes_of(size_t first_layer, size_t end_layer) const {
  CacheSizes sizes;
  for (size_t i = first_layer; i < end_layer; ++i) {
    const Keeps keeps = model_.layers()[i]->keeps();
    sizes.page_bytes += keeps.page_elements * size_of(dtype_);
    sizes.state_bytes += keeps.state_floats * size_of(DType::kFloat32);
  }
  return sizes;
}

Tensor Runner::forward(const ops::Batch& batch, std::span<const ops::BatchItem> items, const DebugHooks& hooks) {
  const ops::Batch on_host = host_batches_ ? host_batches_->upload(items) : ops::Batch();
  ops::ExpertStream* const stream = streams(batch.tokens) ? stream_.get() : nullptr;
  if (stream != nullptr) stream->begin_step();
  return model_.forward(workspace_, batch, caches_, sampler_.last_tokens, {link_.get(), &on_host, stream}, hooks);
}

// Steps at the sizes where the choice of kernel changes: between them they reach every kernel and the most scratch.
void Runner::dry_run(const Limits& limits) {
  const auto item = [](int tokens, int logit_rows) {
    return ops::BatchItem{.tokens = std::vector<int32_t>(tokens),
                          .pages = std::vector<int32_t>(ceil_div(tokens, kPageTokens)),
                          .logit_rows = logit_rows,
                          .sampling = {.temperature = 1, .top_k = 1, .top_p = 0.5F, .repetition_penalty = 1}};
  };
  const int rows = std::min(limits.logit_rows, limits.batch_tokens);
  std::vector<std::vector<ops::BatchItem>> steps = {{item(1, 1)}};
  for (const int tokens :
       {2, 5, 17, ops::kMaxReplayTokens, ops::kMaxReplayTokens + 1, 128, 256, 512, 1024, 2048, limits.batch_tokens}) {
    if (tokens < 2 || tokens > limits.batch_tokens) continue;
    steps.push_back({item(tokens, std::min(rows, tokens))});
    if (tokens > 2) steps.push_back({item(1, 1), item(tokens - 1, std::min(rows - 1, tokens - 2))});
  }
  for (std::vector<ops::BatchItem>& items : steps) {
    stream_from(0);
    step(batches_.upload(items), {.items = items});
    stream_from(INT32_MAX);
    items[0].mask = {1};
    items[0].alternatives = 0;
    step(batches_.upload(items), {.items = items});
  }
}

void Runner::allocate(const Limits& limits) {
  lay_out_cache(limits.pages, limits.sequences + limits.snapshots);
  cache_->allocate();
  state_->allocate();
  workspace_.allocate();
  const int64_t batch_bytes =
      ops::BatchBuffer::bytes_for(limits.sequences, limits.batch_tokens, limits.logit_rows,
                                  limits.sequences * ceil_div(limits.positions, kPageTokens), sampler_.history.size(1));
  batches_.allocate(batch_bytes);
  if (link_) link_->allocate();
  if (stream_) stream_->allocate();
  if (host_batches_) {
    host_batches_->allocate(batch_bytes);
    host_cache_->allocate();
  }
  for (Result& result : results_)
    result = {device_.allocate_staging(drawn_.bytes()), device_.allocate_staging(logprobs_.bytes()),
              device_.make_event()};
}

void Runner::restore_history(const Sequence& sequence) {
  std::vector<uint32_t> history(sampler_.history.size(1));
  const std::vector<int32_t>& prompt = sequence.job().prompt;
  for (const int32_t token : prompt) history[token] = kInPrompt;
  for (const int32_t token : std::span(sequence.tokens).subspan(prompt.size())) ++history[token];
  sampler_.history.rows(sequence.slot, 1).upload(history.data());
}

void Runner::draw(const Tensor& logits, const ops::Batch& batch) {
  const Tensor drawn = drawn_.rows(0, logits.size(0));
  const auto sample = [&] { ops::sample(workspace_, drawn, logits, batch, sampler_); };
  if (!ops::wants_logprobs(batch)) return sample();
  ops::logprobs(workspace_, logprobs_.rows(0, logits.size(0)), logits, drawn, batch, sample);
}

uint64_t Runner::replay_key(const ops::Batch& batch, const StepPlan& plan) const {
  const bool keeps_logits =
      std::ranges::any_of(plan.sequences, [](const auto& sequence) { return sequence->job().logits != nullptr; });
  if (keeps_logits || host_batches_ || batch.decoding != batch.tokens || batch.logit_rows.count() != batch.tokens ||
      batch.tokens > ops::kMaxReplayTokens)
    return 0;
  const uint64_t logprobs = ops::wants_logprobs(batch) ? 1 : 0;
  return logprobs << 48 | uint64_t{ops::sampling_passes(batch)} << 32 | batch.tokens;
}

void Runner::step(const ops::Batch& batch, const StepPlan& plan, uint64_t key) {
  const Workspace::Scope scope(workspace_);
  Tensor logits;
  const auto work = [&] {
    logits = forward(batch, plan.items);
    if (logits) draw(logits, batch);
  };
  if (key != 0) return device_.replay(key, work);

  work();
  int64_t row = 0;
  for (size_t i = 0; i < plan.sequences.size(); row += plan.items[i++].logit_rows) {
    if (float* out = plan.sequences[i]->job().logits)
      logits.rows(row, plan.items[i].logit_rows).download(out + plan.items[i].cached * logits.size(1));
  }
}

void Runner::trace(const ops::BatchItem& item, const DebugHooks& hooks) {
  const Workspace::Scope scope(workspace_);
  hooks.stream(forward(batches_.upload({&item, 1}), {&item, 1}, hooks));
}

void Runner::enqueue(const StepPlan& plan, const std::function<void(uint64_t)>& announce) {
  for (const std::shared_ptr<Sequence>& sequence : plan.admitted) {
    if (has_penalties(sequence->job().sampling)) restore_history(*sequence);
  }
  const ops::Batch batch = batches_.upload(plan.items);
  const uint64_t key = replay_key(batch, plan);
  if (announce) announce(key);
  step(batch, plan, key);
  const Result& result = results_[enqueued_++ % results_.size()];
  device_.download(result.tokens.get(), drawn_.data(), drawn_.bytes());
  if (ops::wants_logprobs(batch))
    device_.download(result.logprobs.get(), logprobs_.data(), logprobs_.rows(0, batch.logit_rows.count()).bytes());
  result.done->record();
}

void Runner::follow(std::vector<ops::BatchItem> items, uint64_t key) {
  const StepPlan plan{.items = std::move(items)};
  step(batches_.upload(plan.items), plan, key);
  results_[enqueued_++ % results_.size()].done->record();
}

StepResult Runner::collect() {
  const Result& result = results_[collected_++ % results_.size()];
  result.done->wait();
  return {{reinterpret_cast<const int32_t*>(result.tokens.get()), static_cast<size_t>(drawn_.count())},
          reinterpret_cast<const TokenLogprobs*>(result.logprobs.get())};
}

}  // namespace anywarp
