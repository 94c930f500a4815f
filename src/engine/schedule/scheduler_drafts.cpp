// The scheduler's part in speculative decoding: which drafts a step gets, and which of its tokens count.
#include <algorithm>

#include "engine/schedule/scheduler.h"

namespace anywarp {

// While a step in flight has yet to draw the sequence's next token, the first guess is of that token.
Offer Scheduler::offer_of(Sequence& sequence) const {
  const Job& job = sequence.job();
  // A draft head goes on from the hidden states of the latest step, or in a pipeline of one of the latest few.
  if (!sequence.drafter || sequence.last_step + limits_.steps_in_pipeline() < planned_steps_) return {};
  const int answered = sequence.answered() + sequence.unseen;
  // All the rows of an item have the same biases, and those change at min_tokens.
  const int left = (answered < job.min_tokens ? std::min(job.min_tokens, job.max_tokens) : job.max_tokens) - answered;
  const int most =
      std::min(speculator_.settings().most_drafts,
               job.timed_drafts ? std::min(*job.timed_drafts, limits_.positions - sequence.length()) : left - 1);
  Offer offer{sequence.drafter->guess(sequence.tokens, sequence.unseen + most)};
  if (job.timed_drafts) offer.guesses.resize(sequence.unseen + most, {.token = sequence.tokens.back()});
  if (std::ssize(offer.guesses) <= sequence.unseen) return {};
  for (const Guess& unseen : std::span(offer.guesses).first(sequence.unseen)) offer.chance *= unseen.chance;
  offer.guesses.erase(offer.guesses.begin(), offer.guesses.begin() + sequence.unseen);
  return offer;
}

// `ready` all decode. If a step is in flight, the result tells only whether it is worth waiting for that step.
std::vector<std::vector<Guess>> Scheduler::choose_drafts(std::span<const std::shared_ptr<Sequence>> ready) const {
  const auto sequences = static_cast<int>(ready.size());
  std::vector<std::vector<Guess>> drafts(sequences);
  int room = limits_.drafts_beside(sequences);
  if (ready.empty() || room == 0) return drafts;
  std::vector<Offer> offers;
  offers.reserve(sequences);
  for (const std::shared_ptr<Sequence>& sequence : ready) offers.push_back(offer_of(*sequence));
  const std::vector<int> counts = speculator_.choose(offers, speculator_.room_for(sequences, room), must_drain());
  for (int i = 0; i < sequences; ++i) {
    drafts[i] = std::move(offers[i].guesses);
    drafts[i].resize(std::min<size_t>(ready[i]->job().timed_drafts ? drafts[i].size() : counts[i], room));
    room -= static_cast<int>(drafts[i].size());
  }
  return drafts;
}

// Returns the drawn tokens up to and including the first that differs from its draft.
std::span<const int32_t> Scheduler::verify(Sequence& sequence, const ops::BatchItem& item,
                                           std::span<const int32_t> drawn, std::span<const int32_t> last_tokens) {
  const Job& job = sequence.job();
  const auto draft_at = [&](int index) {
    const int32_t id = item.tokens[1 + index];
    return id < 0 ? last_tokens[-1 - id] : id;
  };
  int accepted = 0;
  while (accepted < item.drafts && !job.timed_drafts && drawn[accepted] == draft_at(accepted)) ++accepted;
  sequence.drafter->learn(item.drafts, accepted);
  speculator_.note_accepted(accepted);
  draft_tokens_ += item.drafts;
  accepted_tokens_ += accepted;
  for (const int32_t token : drawn.subspan(accepted + 1)) {
    if (has_penalties(job.sampling) && token != kNonFiniteToken) sequence.miscounted.push_back(token);
  }
  return drawn.first(accepted + 1);
}

// A step of constrained requests alone waits for their masks, which is no cost of drafts.
void Scheduler::observe(const StepPlan& plan, double seconds, StepTimes::Start start) {
  const bool may_draft = std::ranges::any_of(plan.sequences, [](const auto& one) { return one->drafter != nullptr; });
  const auto sequences = static_cast<int>(plan.sequences.size());
  if (plan.only_decodes && may_draft) speculator_.observe(sequences, plan.drafts, seconds, start);
  if (trimmer_ && plan.only_decodes && plan.drafts == 0 && start == StepTimes::Start::kAtOnce)
    trimmer_->observe(sequences + plan.resting, sequences, seconds);
}

}  // namespace anywarp
