#include "runtime/sampler.h"

#include "ops/sampling/logprobs.h"

namespace anywarp {

Sampler::Sampler(Device& device, int vocab_size, const Limits& limits)
    : workspace_(device),
      storage_(std::make_shared<Storage>(device)),
      state_{.history = Tensor::append_to(storage_, DType::kInt32, {limits.sequences, vocab_size}),
             .last_tokens = Tensor::append_to(storage_, DType::kInt32,
                                              {limits.sequences + limits.drafts * limits.steps_in_pipeline()})},
      drawn_(Tensor::append_to(storage_, DType::kInt32, {limits.logit_rows})),
      logprobs_(Tensor::append_to(storage_, DType::kInt32, {limits.logit_rows, ops::kLogprobsWords})) {}

void Sampler::allocate() {
  storage_->allocate();
  workspace_.allocate();
  Device& device = workspace_.device();
  for (Result& result : results_)
    result = {device.allocate_staging(drawn_.bytes()), device.allocate_staging(logprobs_.bytes()),
              device.allocate_staging(state_.last_tokens.bytes()), device.make_event()};
}

void Sampler::set_history(const StepInput::History& history) {
  std::vector<uint32_t> counts(vocab_size());
  for (const int32_t token : history.prompt) counts[token] = kInPrompt;
  for (const int32_t token : history.answer) ++counts[token];
  const Tensor row = state_.history.rows(history.slot, 1).reshape({vocab_size()});
  if (history.only.empty()) row.upload(counts.data());
  for (const int32_t token : history.only) row.rows(token, 1).upload(&counts[token]);
}

uint64_t Sampler::graph_after(uint64_t key, const ops::Batch& batch) {
  const uint64_t variant = uint64_t{ops::sampling_passes(batch)} << 1 | (ops::wants_logprobs(batch) ? 1 : 0);
  return (variant + 1) << 32 | key;
}

void Sampler::draw(const Tensor& logits, const ops::Batch& batch) {
  const Workspace::Scope scope(workspace_);
  const Tensor drawn = drawn_.rows(0, logits.size(0));
  const auto sample = [&] { ops::sample(workspace_, drawn, logits, batch, state_); };
  if (!ops::wants_logprobs(batch)) return sample();
  ops::logprobs(workspace_, logprobs_.rows(0, logits.size(0)), logits, drawn, batch, sample);
}

void Sampler::queue_result(const ops::Batch* batch) {
  Device& device = workspace_.device();
  const Result& result = results_[queued_++ % results_.size()];
  if (batch != nullptr) device.download(result.tokens.get(), drawn_.data(), drawn_.bytes());
  if (batch != nullptr && ops::wants_logprobs(*batch))
    device.download(result.logprobs.get(), logprobs_.data(), logprobs_.rows(0, batch->logit_rows.count()).bytes());
  if (batch != nullptr && batch->drafts > 0)
    device.download(result.last_tokens.get(), state_.last_tokens.data(), state_.last_tokens.bytes());
  result.done->record();
}

StepResult Sampler::collect() {
  const Result& result = results_[collected_++ % results_.size()];
  result.done->wait();
  return {
      {reinterpret_cast<const int32_t*>(result.tokens.get()), static_cast<size_t>(drawn_.count())},
      reinterpret_cast<const TokenLogprobs*>(result.logprobs.get()),
      {reinterpret_cast<const int32_t*>(result.last_tokens.get()), static_cast<size_t>(state_.last_tokens.count())}};
}

}  // namespace anywarp
