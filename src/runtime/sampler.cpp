#include "runtime/sampler.h"

#include "ops/sampling/logprobs.h"

namespace anywarp {

Sampler::Sampler(Device& device, int vocab_size, const Limits& limits)
    : workspace_(device),
      storage_(std::make_shared<Storage>(device)),
      state_{.history = Tensor::append_to(storage_, DType::kInt32, {limits.sequences, vocab_size}),
             .last_tokens = Tensor::append_to(storage_, DType::kInt32, {limits.sequences})},
      drawn_(Tensor::append_to(storage_, DType::kInt32, {limits.logit_rows})),
      logprobs_(Tensor::append_to(storage_, DType::kInt32, {limits.logit_rows, ops::kLogprobsWords})) {}

void Sampler::allocate() {
  storage_->allocate();
  workspace_.allocate();
  Device& device = workspace_.device();
  for (Result& result : results_)
    result = {device.allocate_staging(drawn_.bytes()), device.allocate_staging(logprobs_.bytes()), device.make_event()};
}

void Sampler::set_history(const StepInput::History& history) {
  std::vector<uint32_t> counts(vocab_size());
  for (const int32_t token : history.prompt) counts[token] = kInPrompt;
  for (const int32_t token : history.answer) ++counts[token];
  state_.history.rows(history.slot, 1).upload(counts.data());
}

uint64_t Sampler::variant_of(const ops::Batch& batch) {
  return uint64_t{ops::sampling_passes(batch)} << 1 | (ops::wants_logprobs(batch) ? 1 : 0);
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
  result.done->record();
}

StepResult Sampler::collect() {
  const Result& result = results_[collected_++ % results_.size()];
  result.done->wait();
  return {{reinterpret_cast<const int32_t*>(result.tokens.get()), static_cast<size_t>(drawn_.count())},
          reinterpret_cast<const TokenLogprobs*>(result.logprobs.get())};
}

}  // namespace anywarp
