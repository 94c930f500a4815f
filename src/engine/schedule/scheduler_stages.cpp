// The scheduler's part in a pipeline: it divides the work into steps of about equal length, one for each stage.
#include <algorithm>
#include <cmath>

#include "engine/schedule/scheduler.h"

namespace anywarp {

// While sequences decode, a further step would only make each wait longer. For prompts alone, it hides the transfers.
bool Scheduler::pipeline_is_full() const {
  const bool only_prompts = std::ranges::all_of(running_, &Sequence::in_prompt);
  return planned_steps_ - completed_steps_ >= (only_prompts ? limits_.steps_in_pipeline() : limits_.stages);
}

// A sequence waits until its token has come round. Of those that decode, a step takes its share, longest waiting first.
void Scheduler::choose_micro_batch(std::vector<std::shared_ptr<Sequence>>& ready) const {
  std::erase_if(ready, [](const auto& sequence) { return sequence->unseen > 0; });
  const auto others = std::ranges::stable_partition(ready, &Sequence::decodes);
  const int64_t decoding = others.begin() - ready.begin();
  const int64_t share =
      ceil_div(std::ssize(running_) - std::ranges::count_if(running_, &Sequence::in_prompt), limits_.stages);
  if (decoding <= share) return;
  std::ranges::stable_sort(ready.begin(), others.begin(), {}, &Sequence::last_step);
  ready.erase(ready.begin() + share, others.begin());
}

// Work counts in tokens at the start of a prompt. In chunks of c, a work of n takes a time of
// (n / c + stages - 1) x (overhead + c): short chunks fill the pipeline sooner, and long ones read the weights less
// often. That is least at c = sqrt(n x overhead / (stages - 1)). The slowest chunk sets the pace, so later ones, whose
// attention costs more, have fewer tokens.
int Scheduler::pipeline_chunk() const {
  const auto work_before = [&](double position) { return position * (1 + position / 2 / limits_.attention_positions); };
  const auto has_chunks = [](const auto& sequence) { return sequence->backlog() > 1; };
  double work = 0;
  for (const std::shared_ptr<Sequence>& sequence : running_)
    work += has_chunks(sequence) ? work_before(sequence->length()) - work_before(sequence->reused) : 0;
  for (size_t i = 0; i < std::min(waiting_.size(), free_slots_.size()); ++i) work += work_before(waiting_[i]->length());
  const double overhead = limits_.overhead_tokens;
  const double best = std::max(std::sqrt(work * overhead / (limits_.stages - 1)), 2 * overhead);

  const auto oldest = std::ranges::find_if(running_, has_chunks);
  const double position = oldest != running_.end() ? (*oldest)->queued : 0;
  const double tokens = std::max(best / (1 + position / limits_.attention_positions), overhead);
  return static_cast<int>(std::min<int64_t>(round_up(std::llround(tokens), kPageTokens), limits_.batch_tokens));
}

}  // namespace anywarp
