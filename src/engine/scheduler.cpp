#include "engine/scheduler.h"

#include <algorithm>
#include <numeric>

#include "core/math.h"
#include "ops/embedding.h"

namespace anywarp {
namespace {

// Positions that the sequence is ready to compute.
int backlog(const Sequence& sequence) {
  return sequence.answered() + sequence.unseen < sequence.job().max_tokens ? sequence.length() - sequence.queued : 0;
}

bool in_prompt(const Sequence& sequence) { return sequence.queued < std::ssize(sequence.job().prompt); }

}  // namespace

Scheduler::Scheduler(const Limits& limits) : limits_(limits), pages_(limits.pages), free_slots_(limits.sequences) {
  std::iota(free_slots_.rbegin(), free_slots_.rend(), 0);
}

void Scheduler::add(std::shared_ptr<Request> request) {
  std::vector<int32_t> tokens = request->job().prompt;
  waiting_.push_back(std::make_shared<Sequence>(Sequence{.request = std::move(request), .tokens = std::move(tokens)}));
}

StepPlan Scheduler::plan() {
  StepPlan plan;
  drop_cancelled();
  make_room();
  admit(plan);

  const bool prompts_left = std::ranges::any_of(running_, [](const auto& sequence) { return in_prompt(*sequence); });
  int token_budget = limits_.batch_tokens;
  int row_budget = limits_.logit_rows;
  std::vector<std::pair<std::shared_ptr<Sequence>, ops::BatchItem>> parts;
  std::vector<std::shared_ptr<Sequence>> order = running_;
  std::ranges::stable_partition(order, [](const auto& sequence) { return backlog(*sequence) == 1; });
  for (const std::shared_ptr<Sequence>& sequence : order) {
    if (token_budget == 0 || row_budget == 0) break;
    if (backlog(*sequence) == 0 || (sequence->job().lockstep && prompts_left && !in_prompt(*sequence))) continue;
    parts.emplace_back(sequence, advance(*sequence, token_budget, row_budget));
    token_budget -= static_cast<int>(parts.back().second.tokens.size());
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
    while (i < running_.size() && backlog(sequence) > 0 && !pages_.grow(sequence.table, sequence.length())) {
      waiting_.push_front(running_.back());
      vacate(*waiting_.front());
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
    // The last token is always computed, for its logits.
    if (sequence.job().reuse_prefix)
      pages_.adopt_prefix(sequence.table, std::span(sequence.tokens).first(sequence.tokens.size() - 1));
    sequence.queued = sequence.table.published * kPageTokens;
    if (!pages_.grow(sequence.table, sequence.length())) {
      pages_.release(sequence.table);
      return;
    }
    if (sequence.answered() == 0) sequence.request->set_cached_tokens(sequence.queued);
    sequence.slot = free_slots_.back();
    free_slots_.pop_back();
    waiting_work += std::min(backlog(sequence), limits_.batch_tokens);
    running_.push_back(waiting_.front());
    plan.admitted.push_back(waiting_.front());
    waiting_.pop_front();
  }
}

ops::BatchItem Scheduler::advance(Sequence& sequence, int token_budget, int row_budget) {
  const Job& job = sequence.job();
  int count = std::min(backlog(sequence), token_budget);
  if (job.logits != nullptr) count = std::min({count, row_budget, std::max(job.singly_from - sequence.queued, 1)});
  const int end = sequence.queued + count;

  ops::BatchItem item{.cached = sequence.queued, .sampling = job.sampling};
  if (sequence.unseen > 0) {
    item.tokens = {ops::last_token_of(sequence.slot)};
  } else {
    item.tokens.assign(sequence.tokens.begin() + sequence.queued, sequence.tokens.begin() + end);
  }
  item.pages.assign(sequence.table.pages.begin(), sequence.table.pages.begin() + ceil_div(end, kPageTokens));
  item.sampling.position = end;
  item.sampling.slot = sequence.slot;
  if (job.logits != nullptr) {
    item.logit_rows = count;
  } else if (end == sequence.length()) {
    item.logit_rows = 1;
    ++sequence.unseen;
  }
  sequence.queued = end;
  ++sequence.steps_in_flight;
  return item;
}

void Scheduler::complete(const StepPlan& plan, std::span<const int32_t> tokens) {
  for (size_t i = 0; i < plan.items.size(); ++i) {
    Sequence& sequence = *plan.sequences[i];
    const ops::BatchItem& item = plan.items[i];
    const std::span<const int32_t> drawn = tokens.first(item.logit_rows);
    tokens = tokens.subspan(item.logit_rows);
    const size_t computed = item.cached + item.tokens.size();
    --sequence.steps_in_flight;
    if (sequence.ended) continue;

    if (std::ranges::count(drawn, kNonFiniteToken) > 0) {
      end(sequence);
      sequence.request->fail({Status::kNumeric,
                              "The logits are not finite after {} tokens. In float16, use --dtype bfloat16, which has "
                              "more range. Otherwise the weights are damaged: download them again.",
                              computed});
      continue;
    }
    if (sequence.slot >= 0 && sequence.job().reuse_prefix)
      pages_.publish(sequence.table, std::span(sequence.tokens).first(computed));
    if (sequence.job().logits == nullptr) {
      if (!drawn.empty()) accept(sequence, drawn[0]);
    } else if (computed == sequence.tokens.size()) {
      end(sequence);
      sequence.request->deliver(std::nullopt, Finish::kLength);
    }
  }
}

void Scheduler::accept(Sequence& sequence, int32_t token) {
  --sequence.unseen;
  sequence.tokens.push_back(token);
  Finish finish = sequence.answered() == sequence.job().max_tokens ? Finish::kLength : Finish::kNone;
  if (std::ranges::count(sequence.job().stop_tokens, token) > 0) finish = Finish::kStop;
  if (finish != Finish::kNone) end(sequence);
  sequence.request->deliver(token, finish);
}

void Scheduler::vacate(Sequence& sequence) {
  if (sequence.slot < 0) return;
  pages_.release(sequence.table);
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
