#include "engine/schedule/scheduler.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "ops/rows/embedding.h"

namespace anywarp {
namespace {

// Adds a sequence's item to a step, with any penalty history to upload and any logits to copy out.
void add_to(StepPlan& plan, std::shared_ptr<Sequence> sequence, ops::BatchItem item) {
  const Job& job = sequence->job();
  StepInput& input = plan.input;
  const bool is_new = std::exchange(sequence->new_in_slot, false);
  if (is_new) sequence->miscounted.clear();
  if (has_penalties(job.sampling) && (is_new || !sequence->miscounted.empty()))
    input.histories.push_back({sequence->slot, job.prompt, std::span(sequence->tokens).subspan(job.prompt.size()),
                               std::exchange(sequence->miscounted, {})});
  if (job.output == Job::Output::kLogits) input.copies.push_back({static_cast<int>(input.items.size()), job.logits});
  input.items.push_back(std::move(item));
  plan.sequences.push_back(std::move(sequence));
}

}  // namespace

Scheduler::Scheduler(const Limits& limits, Speculation speculation, std::optional<BatchTrimmer> trimmer)
    : limits_(limits),
      cache_(limits),
      speculator_(std::move(speculation)),
      trimmer_(std::move(trimmer)),
      free_slots_(limits.sequences) {
  std::iota(free_slots_.rbegin(), free_slots_.rend(), 0);
}

// A mask comes only after the token before it, so a request that has masks takes no drafts.
void Scheduler::add(std::shared_ptr<Request> request) {
  const Job& job = request->job();
  if (job.output == Job::Output::kPooled) return add_texts(request);
  const MakeDrafter& make_drafter = speculator_.settings().make_drafter;
  const bool takes_drafts = make_drafter && job.generates() && job.mask_bits == 0 && job.timed_drafts != 0;
  waiting_.push_back(std::make_shared<Sequence>(
      Sequence{std::move(request), job.prompt, takes_drafts ? make_drafter(job.prompt) : nullptr}));
}

Occupancy Scheduler::occupancy() const {
  return {static_cast<int>(running_.size()),
          static_cast<int>(waiting_.size()),
          cache_.held_pages(),
          cache_.held_snapshots(),
          cache_.usage(),
          preemptions_};
}

StepPlan Scheduler::plan(int prompt_tokens) {
  if (verifying_ || (pipelined() && pipeline_is_full())) return {};
  cache_.begin_step();
  drop_cancelled();
  for (const std::shared_ptr<Sequence>& sequence : running_) sequence->fetch_mask();
  make_room();
  admit();

  const bool prompts_left = std::ranges::any_of(running_, &Sequence::in_prompt);
  std::vector<std::shared_ptr<Sequence>> ready;
  std::ranges::copy_if(running_, std::back_inserter(ready), [&](const auto& sequence) {
    return sequence->backlog() > 0 && !(sequence->job().lockstep && prompts_left && !sequence->in_prompt());
  });
  if (pipelined()) choose_micro_batch(ready);
  std::ranges::stable_partition(
      ready, [](const auto& sequence) { return sequence->backlog() == 1 && !sequence->job().whole; });

  StepPlan plan{.only_decodes = std::ranges::all_of(ready, &Sequence::decodes)};
  const auto drafts = plan.only_decodes ? choose_drafts(ready) : std::vector<std::vector<Guess>>(ready.size());
  const bool has_drafts = !std::ranges::all_of(drafts, std::ranges::empty);
  if (has_drafts && must_drain()) return {};
  if (trimmer_ && plan.only_decodes && !has_drafts) plan.resting = trim(ready);

  Budget budget{limits_.batch_tokens, limits_.logit_rows};
  const int chunk = pipelined() ? pipeline_chunk() : limits_.batch_tokens;
  bool someone_decodes = pipelined() && std::ranges::any_of(running_, &Sequence::decodes);  // in another step, too
  std::vector<std::pair<std::shared_ptr<Sequence>, ops::BatchItem>> parts;
  for (size_t i = 0; i < ready.size(); ++i) {
    Sequence& sequence = *ready[i];
    const bool is_single = sequence.backlog() == 1;
    const bool decodes = sequence.decodes();
    if (!is_single && someone_decodes) budget.tokens = std::min(budget.tokens, prompt_tokens - plan.prompt_tokens);
    if (!is_single) budget.tokens = std::min(budget.tokens, chunk - plan.prompt_tokens);
    std::optional<ops::BatchItem> item = advance(sequence, budget, drafts[i], plan.drafts);
    if (!item) continue;
    const auto count = static_cast<int>(item->tokens.size());
    someone_decodes = someone_decodes || decodes || sequence.job().whole;  // a step's first whole text is not limited
    budget = {budget.tokens - count, budget.rows - item->logit_rows};
    plan.tokens += count;
    plan.prompt_tokens += is_single ? 0 : count;
    plan.drafts += item->drafts;
    parts.emplace_back(ready[i], std::move(*item));
  }
  // Single-token items must come first. That includes a prompt that the budget cut to one token.
  std::ranges::stable_partition(parts, [](const auto& part) { return part.second.tokens.size() == 1; });
  for (auto& [sequence, item] : parts) add_to(plan, std::move(sequence), std::move(item));
  planned_steps_ += parts.empty() ? 0 : 1;
  verifying_ = plan.drafts > 0 && !pipelined();
  return plan;
}

// Those sit out that have gone longest without a rest. Returns their number.
int Scheduler::trim(std::vector<std::shared_ptr<Sequence>>& ready) {
  const auto count = static_cast<int>(ready.size());
  const int resting = count - trimmer_.value().keep(count);
  if (resting == 0) return 0;
  std::ranges::stable_sort(ready, std::greater<>(), &Sequence::last_rest);
  for (const std::shared_ptr<Sequence>& sequence : std::span(ready).last(resting)) sequence->last_rest = planned_steps_;
  ready.resize(count - resting);
  return resting;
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

// The oldest sequence always gets its pages, since the cache holds one of full length. So there is always progress.
void Scheduler::make_room() {
  for (size_t i = 0; i < running_.size(); ++i) {
    Sequence& sequence = *running_[i];
    while (i < running_.size() && sequence.backlog() > 0 && !cache_.reserve(sequence.cache, sequence.length())) {
      waiting_.push_front(running_.back());
      vacate(*waiting_.front());
      ++preemptions_;
    }
  }
}

void Scheduler::admit() {
  int waiting_work = 0;
  for (const std::shared_ptr<Sequence>& sequence : running_)
    waiting_work += sequence->in_prompt() ? std::min(sequence->backlog(), limits_.batch_tokens) : 0;
  // Admit a request only when the step has room for it. By then it may be able to reuse the pages of earlier prompts.
  while (!waiting_.empty() && !free_slots_.empty() && waiting_work < limits_.batch_tokens) {
    Sequence& sequence = *waiting_.front();
    const Job& job = sequence.job();
    if (sequence.steps_in_flight > 0) return;
    sequence.queued = 0;
    if (job.reuse_prefix) {
      const auto but_last = std::span(sequence.tokens).first(sequence.tokens.size() - 1);  // its logits are needed
      sequence.cache.marks = job.images.page_marks();
      sequence.queued =
          cache_.match(sequence.cache, free_slots_.back(), job.cache_salt, but_last, sequence.prompt_tokens());
    } else {
      cache_.start(sequence.cache, free_slots_.back());
    }
    if (next_page_is_coming(sequence) || !cache_.reserve(sequence.cache, sequence.length()))
      return cache_.release(sequence.cache);
    sequence.fetch_mask();
    if (sequence.answered() == 0) sequence.request->set_cached_tokens(sequence.queued);
    sequence.reused = sequence.queued;
    sequence.slot = free_slots_.back();
    sequence.new_in_slot = true;
    free_slots_.pop_back();
    waiting_work += std::min(sequence.backlog(), limits_.batch_tokens);
    running_.push_back(waiting_.front());
    waiting_.pop_front();
  }
}

// Whether a running sequence will soon publish the first page that this one did not find in the cache. If so, this one
// waits, so that requests with the same prompt compute it only once.
bool Scheduler::next_page_is_coming(const Sequence& sequence) const {
  const int found = sequence.cache.published_pages();
  const auto shared = static_cast<size_t>(found + 1) * kPageTokens;
  if (!sequence.cache.shares() || sequence.tokens.size() <= shared) return false;
  const auto marks_of = [&](const Sequence& one) {
    return std::ranges::subrange(one.cache.marks.begin(), one.cache.marks.upper_bound(found));
  };
  return std::ranges::any_of(running_, [&](const auto& other) {
    return other->cache.shares() && other->job().cache_salt == sequence.job().cache_salt &&
           other->cache.published_pages() <= found && other->tokens.size() > shared &&
           std::ranges::equal(std::span(other->tokens).first(shared), std::span(sequence.tokens).first(shared)) &&
           std::ranges::equal(marks_of(*other), marks_of(sequence));
  });
}

// Pages beyond those reserved are taken only while every other sequence could still get one.
int Scheduler::fit(Sequence& sequence, int count) {
  return cache_.fit(sequence.cache, sequence.queued, count, count < sequence.backlog(),
                    static_cast<int>(running_.size()) - 1);
}

// Makes the sequence's item for the next step. Returns nothing if the step or the cache has no room for it now.
std::optional<ops::BatchItem> Scheduler::advance(Sequence& sequence, Budget budget, std::span<const Guess> drafts,
                                                 int drafts_before) {
  const Job& job = sequence.job();
  int count = std::min(sequence.backlog(), budget.tokens);
  if (count <= 0 || budget.rows == 0) return std::nullopt;
  if (job.whole && count < sequence.backlog()) return std::nullopt;
  const bool pools = job.output == Job::Output::kPooled;
  if (!job.generates() && !pools) count = std::min(count, budget.rows);
  if (job.output == Job::Output::kLogits) count = std::min(count, std::max(job.singly_from - sequence.queued, 1));
  if (!drafts.empty()) drafts = drafts.first(std::min<size_t>(drafts.size(), cache_.room_for_drafts()));
  const int fitting = fit(sequence, count + static_cast<int>(drafts.size()));
  if (fitting == 0) return std::nullopt;  // a step in flight must first free the pages behind the window
  count = std::min(count, fitting);
  drafts = drafts.first(fitting - count);
  const int end = sequence.queued + count;

  ops::BatchItem item{.cached = sequence.queued,
                      .sampling = job.sampling,
                      .biases = end - sequence.prompt_tokens() < job.min_tokens ? job.early_biases : job.biases,
                      .alternatives = job.alternatives,
                      .drafts = static_cast<int>(drafts.size()),
                      .next_token = end < std::ssize(sequence.tokens) ? sequence.tokens[end] : 0,
                      .previous_row = sequence.last_row};
  if (sequence.unseen > 0) {
    item.tokens = {ops::last_token_of(sequence.slot)};
  } else {
    item.tokens.assign(sequence.tokens.begin() + sequence.queued, sequence.tokens.begin() + end);
  }
  const auto turn = static_cast<int>(planned_steps_ % limits_.steps_in_pipeline());  // each has its own entries
  for (int entry = limits_.sequences + turn * limits_.drafts + drafts_before; const Guess& draft : drafts)
    item.tokens.push_back(draft.token == Guess::kOnDevice ? ops::last_token_of(entry++) : draft.token);
  job.images.describe(item);
  cache_.assign(sequence.cache, item);
  item.sampling.position = end;
  item.sampling.slot = sequence.slot;
  if (pools) {
    item.logit_rows = end == sequence.length() ? 1 : 0;
    item.document_tokens = job.texts[sequence.text].document_tokens;
  } else if (!job.generates()) {
    item.logit_rows = count;
    if (job.output == Job::Output::kScores) item.scored = std::span(job.scored).subspan(sequence.queued, count);
  } else if (end == sequence.length()) {
    item.logit_rows = 1 + item.drafts;
    sequence.last_step = planned_steps_;
    item.mask = std::exchange(sequence.mask, {});
    ++sequence.unseen;
  }
  sequence.queued = end;
  ++sequence.steps_in_flight;
  return item;
}

void Scheduler::complete(const StepPlan& plan, StepResult result) {
  const std::vector<ops::BatchItem>& items = plan.input.items;
  const auto turn = static_cast<int>(completed_steps_++ % limits_.steps_in_pipeline());
  verifying_ = false;
  int first_token = 0;
  for (size_t i = 0, row = 0; i < items.size(); row += items[i++].logit_rows) {
    Sequence& sequence = *plan.sequences[i];
    const ops::BatchItem& item = items[i];
    --sequence.steps_in_flight;
    std::span<const int32_t> drawn = result.tokens.subspan(row, item.logit_rows);
    if (item.drafts > 0) drawn = verify(sequence, item, drawn, result.last_tokens);
    first_token += static_cast<int>(item.tokens.size());
    // A pipeline keeps the logit rows of its latest steps; see DraftRunner. Otherwise the last batch is kept whole.
    const int first_row =
        pipelined() ? turn * limits_.logit_rows + static_cast<int>(row) : first_token - item.logit_rows;
    sequence.last_row = first_row + static_cast<int>(drawn.size()) - 1;
    if (const size_t width = sequence.job().pooled_width; !sequence.ended && width > 0) {
      accept_pooled(sequence, item, result.pooled.subspan(row * width, item.logit_rows * width));
    } else if (!sequence.ended) {
      accept(sequence, item, drawn, item.alternatives >= 0 ? result.logprobs + row : nullptr);
    }
    cache_.end_step(item);
  }
}

void Scheduler::accept(Sequence& sequence, const ops::BatchItem& item, std::span<const int32_t> drawn,
                       const TokenLogprobs* logprobs) {
  const Job& job = sequence.job();
  const size_t computed = item.cached + item.tokens.size();
  if (std::ranges::count(drawn, kNonFiniteToken) > 0) {
    end(sequence);
    return sequence.request->fail(
        {Status::kNumeric,
         "The logits are not finite after {} tokens. In float16, use --dtype bfloat16, which has "
         "more range. Otherwise the weights are damaged: download them again.",
         computed});
  }
  if (job.generates() && !drawn.empty()) return accept_tokens(sequence, item, drawn, logprobs);
  commit(sequence, item, computed);
  if (job.output == Job::Output::kScores) {
    accept_scores(sequence, item, logprobs);
  } else if (job.output == Job::Output::kLogits && computed == sequence.tokens.size()) {
    end(sequence);
    sequence.request->deliver(std::nullopt, Finish::kLength);
  }
}

void Scheduler::accept_tokens(Sequence& sequence, const ops::BatchItem& item, std::span<const int32_t> drawn,
                              const TokenLogprobs* logprobs) {
  const Job& job = sequence.job();
  const auto stop = std::ranges::find_first_of(drawn, job.stop_tokens);
  const bool stops = stop != drawn.end();
  if (stops) drawn = drawn.first(stop - drawn.begin() + 1);
  --sequence.unseen;
  sequence.queued += static_cast<int>(drawn.size()) - 1;  // the drafts that were accepted
  sequence.tokens.insert(sequence.tokens.end(), drawn.begin(), drawn.end());
  commit(sequence, item, sequence.tokens.size() - 1);

  const Finish finish = stops ? Finish::kStop : sequence.answered() == job.max_tokens ? Finish::kLength : Finish::kNone;
  if (finish != Finish::kNone) end(sequence);
  for (size_t row = 0; row < drawn.size(); ++row)
    sequence.request->deliver(drawn[row], row + 1 == drawn.size() ? finish : Finish::kNone,
                              logprobs ? logprobs + row : nullptr);
}

// A preempted sequence starts again at position 0, so skip the rows that were already delivered.
void Scheduler::accept_scores(Sequence& sequence, const ops::BatchItem& item, const TokenLogprobs* logprobs) {
  for (int row = sequence.scored - item.cached; row < item.logit_rows; ++row) {
    const bool last = ++sequence.scored == std::ssize(sequence.job().scored);
    if (last) end(sequence);
    sequence.request->deliver(item.scored[row], last ? Finish::kLength : Finish::kNone, logprobs + row);
  }
}

// A sequence that was preempted meanwhile holds nothing.
void Scheduler::commit(Sequence& sequence, const ops::BatchItem& item, size_t computed) {
  if (sequence.slot >= 0) cache_.commit(sequence.cache, item, std::span(sequence.tokens).first(computed));
}

bool Scheduler::awaits_masks(const StepPlan& plan) {
  for (size_t i = 0; i < plan.sequences.size(); ++i) {
    Sequence& sequence = *plan.sequences[i];
    if (plan.input.items[i].mask.empty() || sequence.ended || sequence.request->cancelled()) continue;
    sequence.fetch_mask();
    if (sequence.lacks_mask()) return true;
  }
  return false;
}

void Scheduler::vacate(Sequence& sequence) {
  if (sequence.slot < 0) return;
  cache_.release(sequence.cache);
  free_slots_.push_back(std::exchange(sequence.slot, -1));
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
