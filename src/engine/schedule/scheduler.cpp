#include "engine/schedule/scheduler.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/math.h"
#include "ops/rows/embedding.h"

namespace anywarp {
namespace {

// Positions that the sequence is ready to compute. The last one draws a token, and so needs the mask.
int backlog(const Sequence& sequence) {
  if (sequence.answered() + sequence.unseen >= sequence.job().max_tokens) return 0;
  return sequence.length() - sequence.queued - (sequence.lacks_mask() ? 1 : 0);
}

void fetch_mask(Sequence& sequence) {
  if (sequence.lacks_mask()) sequence.mask = sequence.request->take_mask();
}

bool in_prompt(const Sequence& sequence) { return sequence.queued < std::ssize(sequence.job().prompt); }

// The last end of a page before the tokens that open the answer, which chat templates write otherwise in later turns.
int turning_point(const Sequence& sequence) {
  constexpr int kOpeningTokens = 8;
  return std::max(static_cast<int>(sequence.job().prompt.size()) - kOpeningTokens, 0) / kPageTokens * kPageTokens;
}

int room(const Sequence& sequence) {
  return static_cast<int>(sequence.table.pages.size()) * kPageTokens - sequence.queued;
}

}  // namespace

Scheduler::Scheduler(const Limits& limits)
    : limits_(limits),
      pages_(limits.pages),
      snapshots_(limits.sequences, limits.snapshots),
      free_slots_(limits.sequences) {
  std::iota(free_slots_.rbegin(), free_slots_.rend(), 0);
}

void Scheduler::add(std::shared_ptr<Request> request) {
  std::vector<int32_t> tokens = request->job().prompt;
  waiting_.push_back(std::make_shared<Sequence>(Sequence{.request = std::move(request), .tokens = std::move(tokens)}));
}

Occupancy Scheduler::occupancy() const {
  return {static_cast<int>(running_.size()), static_cast<int>(waiting_.size()), limits_.pages - pages_.available(),
          snapshots_.held(), preemptions_};
}

StepPlan Scheduler::plan(int prompt_tokens) {
  StepPlan plan;
  for (const int row : states_read_) snapshots_.release(row);
  states_read_.clear();
  drop_cancelled();
  for (const std::shared_ptr<Sequence>& sequence : running_) fetch_mask(*sequence);
  make_room();
  admit(plan);

  const bool prompts_left = std::ranges::any_of(running_, [](const auto& sequence) { return in_prompt(*sequence); });
  int token_budget = limits_.batch_tokens;
  int row_budget = limits_.logit_rows;
  bool someone_decodes = false;
  std::vector<std::pair<std::shared_ptr<Sequence>, ops::BatchItem>> parts;
  std::vector<std::shared_ptr<Sequence>> order = running_;
  std::ranges::stable_partition(order, [](const auto& sequence) { return backlog(*sequence) == 1; });
  for (const std::shared_ptr<Sequence>& sequence : order) {
    if (token_budget == 0 || row_budget == 0) break;
    if (backlog(*sequence) == 0 || (sequence->job().lockstep && prompts_left && !in_prompt(*sequence))) continue;
    if (room(*sequence) == 0) continue;  // until a step in flight moves its window on
    const bool is_single = backlog(*sequence) == 1;
    if (!is_single && someone_decodes) token_budget = std::min(token_budget, prompt_tokens - plan.prompt_tokens);
    someone_decodes = someone_decodes || (is_single && !in_prompt(*sequence));
    parts.emplace_back(sequence, advance(*sequence, token_budget, row_budget));
    const auto count = static_cast<int>(parts.back().second.tokens.size());
    token_budget -= count;
    plan.tokens += count;
    plan.prompt_tokens += is_single ? 0 : count;
    row_budget -= parts.back().second.logit_rows;
  }
  // A prompt that the budget cut to one token joins the single ones too.
  std::ranges::stable_partition(parts, [](const auto& part) { return part.second.tokens.size() == 1; });
  for (auto& [sequence, item] : parts) {
    plan.sequences.push_back(std::move(sequence));
    plan.items.push_back(std::move(item));
  }
  return plan;
}

void Scheduler::drop_cancelled() {
  std::vector<std::shared_ptr<Sequence>> cancelled;
  const auto is_cancelled = [](const auto& sequence) { return sequence->request->cancelled(); };
  std::ranges::copy_if(waiting_, std::back_inserter(cancelled), is_cancelled);
  std::ranges::copy_if(running_, std::back_inserter(cancelled), is_cancelled);
  for (const std::shared_ptr<Sequence>& sequence : cancelled) {
    end(*sequence);
    sequence->request->deliver(std::nullopt, Finish::kCancelled);
  }
}

// The oldest sequence always gets its page, since the cache holds one of full length. So there is always progress.
void Scheduler::make_room() {
  for (size_t i = 0; i < running_.size(); ++i) {
    Sequence& sequence = *running_[i];
    while (i < running_.size() && backlog(sequence) > 0 && !grow(sequence)) {
      waiting_.push_front(running_.back());
      vacate(*waiting_.front());
      ++preemptions_;
    }
  }
}

void Scheduler::admit(StepPlan& plan) {
  int waiting_work = 0;
  for (const std::shared_ptr<Sequence>& sequence : running_)
    waiting_work += in_prompt(*sequence) ? std::min(backlog(*sequence), limits_.batch_tokens) : 0;
  // Not before it can run: by then the pages of the prompts ahead of it may serve it too.
  while (!waiting_.empty() && !free_slots_.empty() && waiting_work < limits_.batch_tokens) {
    Sequence& sequence = *waiting_.front();
    if (sequence.steps_in_flight > 0) return;
    if (sequence.job().reuse_prefix) reuse_prefix(sequence);
    sequence.queued = sequence.table.published * kPageTokens;
    slide(sequence, sequence.queued);
    if (next_page_is_coming(sequence) || !grow(sequence)) {
      pages_.release(sequence.table);
      return;
    }
    fetch_mask(sequence);
    if (sequence.answered() == 0) sequence.request->set_cached_tokens(sequence.queued);
    sequence.slot = free_slots_.back();
    free_slots_.pop_back();
    sequence.state = snapshots_.find(sequence.table.prefix).value_or(sequence.slot);
    snapshots_.hold(sequence.state);
    waiting_work += std::min(backlog(sequence), limits_.batch_tokens);
    running_.push_back(waiting_.front());
    plan.admitted.push_back(waiting_.front());
    waiting_.pop_front();
  }
}

// The last token is always computed, for its logits.
void Scheduler::reuse_prefix(Sequence& sequence) {
  std::span<const int32_t> tokens = std::span(sequence.tokens).first(sequence.tokens.size() - 1);
  sequence.table.salt = sequence.job().cache_salt;
  if (limits_.snapshots > 0) {
    std::vector<uint64_t> prefixes = pages_.known_prefixes(sequence.table.salt, tokens);
    sequence.fork = static_cast<int>(prefixes.size()) * kPageTokens;
    while (!prefixes.empty() && !snapshots_.find(prefixes.back())) prefixes.pop_back();
    tokens = tokens.first(prefixes.size() * kPageTokens);
  }
  pages_.adopt_prefix(sequence.table, tokens);
}

bool Scheduler::grow(Sequence& sequence) {
  const int64_t reach = (int64_t{sequence.table.dropped} + std::min(limits_.held_pages(), limits_.pages)) * kPageTokens;
  return pages_.grow(sequence.table, static_cast<int>(std::min<int64_t>(sequence.length(), reach)));
}

void Scheduler::slide(Sequence& sequence, int computed) {
  if (limits_.window > 0) pages_.drop_before(sequence.table, computed - limits_.window + 1);
}

// Whether a running sequence is about to publish the first page that this one did not find. Several answers to one
// prompt then compute it once.
bool Scheduler::next_page_is_coming(const Sequence& sequence) const {
  const auto shared = static_cast<size_t>(sequence.table.published + 1) * kPageTokens;
  if (!sequence.job().reuse_prefix || sequence.tokens.size() <= shared) return false;
  return std::ranges::any_of(running_, [&](const auto& other) {
    return other->job().reuse_prefix && other->job().cache_salt == sequence.job().cache_salt &&
           other->table.published <= sequence.table.published && other->tokens.size() > shared &&
           std::ranges::equal(std::span(other->tokens).first(shared), std::span(sequence.tokens).first(shared));
  });
}

int Scheduler::cut_for_snapshot(const Sequence& sequence, int count) const {
  if (limits_.snapshots == 0 || !sequence.job().reuse_prefix) return count;
  int end = sequence.queued + count;
  const int page_end = count < backlog(sequence) ? end / kPageTokens * kPageTokens : end;
  for (const int stop : {sequence.fork, turning_point(sequence), page_end}) {
    if (stop > sequence.queued) end = std::min(end, stop);
  }
  return end - sequence.queued;
}

// A new snapshot is held twice: until its step completes, and until the sequence has read it.
StateRows Scheduler::move_state(Sequence& sequence, int end) {
  StateRows rows{.from = sequence.state, .to = sequence.slot};
  if (sequence.job().reuse_prefix && end % kPageTokens == 0) {
    snapshots_.demote(sequence.passing);
    rows.to = snapshots_.take().value_or(sequence.slot);
  }
  states_read_.push_back(rows.from);
  snapshots_.hold(sequence.state = rows.to);
  return rows;
}

ops::BatchItem Scheduler::advance(Sequence& sequence, int token_budget, int row_budget) {
  const Job& job = sequence.job();
  int count = cut_for_snapshot(sequence, std::min({backlog(sequence), room(sequence), token_budget}));
  if (!job.generates()) count = std::min(count, row_budget);
  if (job.logits != nullptr) count = std::min(count, std::max(job.singly_from - sequence.queued, 1));
  const int end = sequence.queued + count;

  ops::BatchItem item{.cached = sequence.queued,
                      .sampling = job.sampling,
                      .biases = end - std::ssize(job.prompt) < job.min_tokens ? job.early_biases : job.biases,
                      .alternatives = job.alternatives};
  if (sequence.unseen > 0) {
    item.tokens = {ops::last_token_of(sequence.slot)};
  } else {
    item.tokens.assign(sequence.tokens.begin() + sequence.queued, sequence.tokens.begin() + end);
  }
  item.pages.assign(sequence.table.pages.begin(), sequence.table.pages.begin() + ceil_div(end, kPageTokens));
  item.state = move_state(sequence, end);
  item.sampling.position = end;
  item.sampling.slot = sequence.slot;
  if (!job.generates()) {
    item.logit_rows = count;
    if (!job.scored.empty()) item.scored = std::span(job.scored).subspan(sequence.queued, count);
  } else if (end == sequence.length()) {
    item.logit_rows = 1;
    item.mask = std::exchange(sequence.mask, {});
    ++sequence.unseen;
  }
  sequence.queued = end;
  ++sequence.steps_in_flight;
  return item;
}

void Scheduler::complete(const StepPlan& plan, StepResult result) {
  for (size_t i = 0, row = 0; i < plan.items.size(); row += plan.items[i++].logit_rows) {
    Sequence& sequence = *plan.sequences[i];
    const ops::BatchItem& item = plan.items[i];
    const std::span<const int32_t> drawn = result.tokens.subspan(row, item.logit_rows);
    const TokenLogprobs* logprobs = item.alternatives >= 0 ? result.logprobs + row : nullptr;
    const size_t computed = item.cached + item.tokens.size();
    --sequence.steps_in_flight;
    snapshots_.release(item.state.to);
    if (sequence.ended) continue;

    if (std::ranges::count(drawn, kNonFiniteToken) > 0) {
      end(sequence);
      sequence.request->fail({Status::kNumeric,
                              "The logits are not finite after {} tokens. In float16, use --dtype bfloat16, which has "
                              "more range. Otherwise the weights are damaged: download them again.",
                              computed});
      continue;
    }
    if (sequence.slot >= 0) {
      if (sequence.job().reuse_prefix) publish(sequence, item);
      slide(sequence, static_cast<int>(computed));
    }
    if (sequence.job().generates()) {
      if (!drawn.empty()) accept(sequence, drawn[0], logprobs);
    } else if (!item.scored.empty()) {
      accept_scores(sequence, item, logprobs);
    } else if (computed == sequence.tokens.size()) {
      end(sequence);
      sequence.request->deliver(std::nullopt, Finish::kLength);
    }
  }
}

void Scheduler::publish(Sequence& sequence, const ops::BatchItem& item) {
  const int computed = item.cached + static_cast<int>(item.tokens.size());
  pages_.publish(sequence.table, std::span(sequence.tokens).first(computed));
  if (!snapshots_.owns(item.state.to)) return;
  const bool lasts =
      computed == sequence.fork || computed == turning_point(sequence) || snapshots_.find(sequence.table.prefix);
  snapshots_.publish(item.state.to, sequence.table.prefix);
  sequence.passing = lasts ? 0 : sequence.table.prefix;
}

bool Scheduler::awaits_masks(const StepPlan& plan) {
  for (size_t i = 0; i < plan.items.size(); ++i) {
    Sequence& sequence = *plan.sequences[i];
    if (plan.items[i].mask.empty() || sequence.ended || sequence.request->cancelled()) continue;
    fetch_mask(sequence);
    if (sequence.lacks_mask()) return true;
  }
  return false;
}

// After a preemption, positions are computed again that were delivered before.
void Scheduler::accept_scores(Sequence& sequence, const ops::BatchItem& item, const TokenLogprobs* logprobs) {
  for (int row = sequence.scored - item.cached; row < item.logit_rows; ++row) {
    const bool last = ++sequence.scored == std::ssize(sequence.job().scored);
    if (last) end(sequence);
    sequence.request->deliver(item.scored[row], last ? Finish::kLength : Finish::kNone, logprobs + row);
  }
}

void Scheduler::accept(Sequence& sequence, int32_t token, const TokenLogprobs* logprobs) {
  --sequence.unseen;
  sequence.tokens.push_back(token);
  Finish finish = sequence.answered() == sequence.job().max_tokens ? Finish::kLength : Finish::kNone;
  if (std::ranges::count(sequence.job().stop_tokens, token) > 0) finish = Finish::kStop;
  if (finish != Finish::kNone) end(sequence);
  sequence.request->deliver(token, finish, logprobs);
}

void Scheduler::vacate(Sequence& sequence) {
  if (sequence.slot < 0) return;
  pages_.release(sequence.table);
  snapshots_.release(std::exchange(sequence.state, -1));
  free_slots_.push_back(sequence.slot);
  sequence.slot = -1;
  std::erase_if(running_, [&](const auto& other) { return other.get() == &sequence; });
}

// The caller keeps the sequence alive.
void Scheduler::end(Sequence& sequence) {
  sequence.ended = true;
  if (sequence.slot < 0) std::erase_if(waiting_, [&](const auto& other) { return other.get() == &sequence; });
  vacate(sequence);
}

void Scheduler::fail_all(const Error& error) {
  while (!idle()) {
    const std::shared_ptr<Sequence> sequence = running_.empty() ? waiting_.front() : running_.back();
    end(*sequence);
    sequence->request->fail(error);
  }
}

}  // namespace anywarp
