// The scheduler against a stand-in device, whose "model" draws a hash of everything that the cache holds for a
// sequence in each group, of its recurrent state, its penalty history and its position. A wrong, stale or shared page,
// snapshot or history therefore changes the answer.
#pragma once

#include <algorithm>
#include <numeric>

#include "engine/schedule/scheduler.h"
#include "support/oracle_drafter.h"
#include "support/values.h"

namespace anywarp::test::rig {

using Tokens = std::vector<int32_t>;

constexpr int kVocabulary = 50;
constexpr int32_t kPoisonToken = 777;  // makes the logits NaN

inline uint32_t extend(uint32_t digest, int32_t token) { return scramble(digest + token + 1); }

// The mask of a constrained request's token number `index`: all but one.
inline std::vector<uint32_t> mask_of(size_t index) {
  std::vector<uint32_t> mask = {~0U, (1U << (kVocabulary - 32)) - 1};
  mask[index % kVocabulary / 32] &= ~(1U << index % kVocabulary % 32);
  return mask;
}

inline int32_t draw(uint32_t digest, const std::vector<uint32_t>& mask) {
  const auto token = static_cast<int32_t>(digest % kVocabulary);
  return mask.empty() || allows(mask.data(), token) ? token : (token + 1) % kVocabulary;
}

inline float logprob_of(uint32_t digest, int32_t token) { return static_cast<float>(extend(digest, token) % 1000); }

struct Answer {
  Tokens tokens;
  Floats logprobs;
};

using Groups = std::vector<PageGroupSize>;

// `token_at(group, position)` is asked only for the positions that a layer of that group reads.
inline uint32_t digest_of(const Groups& groups, int length, const std::function<int32_t(size_t, int)>& token_at) {
  uint32_t digest = 0;
  for (size_t group = 0; group < groups.size(); ++group) {
    const int window = groups[group].window;
    for (int position = window > 0 ? std::max(length - window, 0) : 0; position < length; ++position)
      digest = extend(digest, token_at(group, position));
  }
  return digest;
}

using Counts = std::map<int32_t, int>;  // of each token

inline Counts counts_of(std::span<const int32_t> tokens) {
  Counts counts;
  for (const int32_t token : tokens) ++counts[token];
  return counts;
}

// What the sampler adds: the position, and with penalties the history.
inline uint32_t as_sampled(uint32_t digest, const SamplingRow& row, int position, const Counts& history) {
  digest = extend(digest, position);
  if (!has_penalties(row)) return digest;
  for (const auto& [token, count] : history) digest += count * scramble(token + 1);
  return scramble(digest);
}

inline Answer run_alone(const Job& job, const Groups& groups = {{}}) {
  const bool scoring = job.output == Job::Output::kScores;
  Tokens seen(job.prompt.begin(), scoring ? job.prompt.begin() + 1 : job.prompt.end());
  Counts history = counts_of(seen);
  Answer answer;
  for (size_t i = 0; i < (scoring ? job.scored.size() : job.max_tokens); ++i) {
    const auto length = static_cast<int>(seen.size());
    uint32_t digest = digest_of(groups, length, [&](size_t /*group*/, int position) { return seen[position]; });
    if (!scoring) digest = as_sampled(digest, job.sampling, length, history);
    const int32_t token =
        scoring ? job.scored[i] : draw(digest, job.mask_bits > 0 ? mask_of(i) : std::vector<uint32_t>());
    answer.tokens.push_back(token);
    answer.logprobs.push_back(logprob_of(digest, token));
    seen.push_back(token);
    ++history[token];
    if (std::ranges::count(job.stop_tokens, token) > 0) break;
  }
  return answer;
}

inline Tokens answer_alone(const Job& job) { return run_alone(job).tokens; }

class Rig {
 public:
  explicit Rig(const Limits& limits, size_t depth = 2, bool timed = false, std::optional<BatchTrimmer> trimmer = {})
      : scheduler(limits,
                  {.make_drafter = std::bind_front(&Rig::make_drafter, this), .most_drafts = 7, .untimed = !timed},
                  std::move(trimmer)),
        limits_(limits),
        depth_(depth),
        states_(limits.sequences + limits.snapshots),
        last_tokens_(limits.sequences + limits.drafts),
        histories_(limits.sequences) {
    for (const PageGroupSize& group : limits.groups) caches_.emplace_back(size_t{kPageTokens} * group.pages);
  }

  // With `drafts`, the job's own answer is guessed like that.
  std::shared_ptr<Request> add(Job job, std::optional<Oracle> drafts = {}) {
    next_oracle_ = drafts;
    if (drafts && job.generates()) next_answer_ = run_alone(job, limits_.groups).tokens;
    auto request = std::make_shared<Request>(std::move(job));
    scheduler.add(request);
    return request;
  }

  // One turn of the engine's loop. False if there was nothing to do.
  bool turn() {
    StepPlan plan = scheduler.plan(prompt_tokens);
    const bool planned = !plan.sequences.empty();
    if (planned) {
      if (limits_.stages > 1) {  // a token is drawn only when its step has come round
        for (const ops::BatchItem& item : plan.input.items) EXPECT_GE(item.tokens[0], 0);
      } else {
        EXPECT_TRUE(in_flight_.empty() || (plan.drafts == 0 && in_flight_.back().first.drafts == 0));
      }
      Drawn drawn = execute(plan);
      drawn.start = depth_ > 1 && in_flight_.empty() ? StepTimes::Start::kAfterDrain : StepTimes::Start::kAtOnce;
      overlapped_steps += in_flight_.empty() ? 0 : 1;
      in_flight_.emplace_back(std::move(plan), std::move(drawn));
    }
    if (in_flight_.empty()) return false;
    if (!planned || in_flight_.size() == depth_) {
      const auto& [oldest, drawn] = in_flight_.front();
      scheduler.complete(oldest, {drawn.tokens, drawn.logprobs.data(), last_tokens_});
      const double taken = plain_seconds(oldest.tokens) + draft_seconds * oldest.drafts +
                           (drawn.start == StepTimes::Start::kAtOnce ? 0 : drain_seconds);
      scheduler.observe(oldest, taken, drawn.start);
      seconds += taken;
      in_flight_.pop_front();
    }
    return true;
  }

  void finish() {
    for (int turns = 0; turn(); ++turns) ASSERT_LT(turns, 100000) << "no progress";
    EXPECT_TRUE(scheduler.idle());
    EXPECT_EQ(scheduler.occupancy().held_pages, 0);
    EXPECT_EQ(scheduler.occupancy().held_snapshots, 0);
  }

  Scheduler scheduler;
  int prompt_tokens = INT32_MAX;
  std::function<double(int tokens)> plain_seconds = [](int) { return 1; };
  double draft_seconds = 0;  // these two add to a plain step
  double drain_seconds = 0;
  double seconds = 0;
  int overlapped_steps = 0;
  int computed = 0;
  int steps = 0;
  int widest_step = 0;
  int most_held_pages = 0;

 private:
  struct Drawn {
    Tokens tokens;
    std::vector<TokenLogprobs> logprobs;
    StepTimes::Start start{};
  };

  std::unique_ptr<Drafter> make_drafter(std::span<const int32_t> prompt) {
    if (!next_oracle_) return nullptr;
    return std::make_unique<OracleDrafter>(prompt.size(), next_answer_, *next_oracle_);
  }

  // A step's sequences run side by side, so none may write a row that another uses.
  void move_state(const StepPlan& plan, const ops::BatchItem& item, const Tokens& tokens, const Sequence& sequence) {
    for (const ops::BatchItem& other : plan.input.items) {
      if (&other == &item) continue;
      for (int own = 0; own <= item.drafts; ++own) {
        EXPECT_NE(item.state_at(own).to, other.state.from);
        for (int theirs = 0; theirs <= other.drafts; ++theirs)
          EXPECT_NE(item.state_at(own).to, other.state_at(theirs).to);
      }
    }
    Tokens state = item.cached > 0 ? states_.at(item.state.from) : Tokens();
    EXPECT_EQ(state, Tokens(sequence.tokens.begin(), sequence.tokens.begin() + item.cached));
    state.insert(state.end(), tokens.begin(), tokens.end() - item.drafts);
    states_.at(item.state.to) = state;
    for (int draft = 1; draft <= item.drafts; ++draft) {
      const StateRows rows = item.state_at(draft);
      states_.at(rows.to) = states_.at(rows.from);
      states_[rows.to].push_back(tokens[draft]);
    }
  }

  int32_t& cell(const ops::BatchItem& item, size_t group, int position) {
    const int32_t page = item.pages.at(group * (item.pages.size() / caches_.size()) + position / kPageTokens);
    return caches_[group].at(page * kPageTokens + position % kPageTokens);
  }

  void draw_rows(const ops::BatchItem& item, bool finite, Drawn& drawn) {
    Counts& history = histories_.at(item.sampling.slot);
    Counts seen = history;
    for (int row = 0; row < item.logit_rows; ++row) {
      const int length = item.cached + static_cast<int>(item.tokens.size()) - (item.logit_rows - 1 - row);
      uint32_t digest =
          digest_of(limits_.groups, length, [&](size_t group, int position) { return cell(item, group, position); });
      if (item.scored.empty()) digest = as_sampled(digest, item.sampling, item.sampling.position + row, seen);
      const int32_t token = last_tokens_.at(item.sampling.slot) = draw(digest, item.mask);
      if (has_penalties(item.sampling)) ++history[token];
      if (row < item.drafts) ++seen[item.tokens[row + 1]];
      drawn.tokens.push_back(finite ? token : kNonFiniteToken);
      drawn.logprobs.push_back({logprob_of(digest, item.scored.empty() ? token : item.scored[row])});
    }
  }

  // All items write their pages before any reads, as on a device.
  Drawn execute(const StepPlan& plan) {
    const std::vector<ops::BatchItem>& items = plan.input.items;
    for (const auto& [slot, prompt, answer, only] : plan.input.histories) {
      Counts counts = counts_of(prompt);
      for (const int32_t token : answer) ++counts[token];
      if (only.empty()) histories_.at(slot) = counts;
      for (const int32_t token : only) histories_.at(slot)[token] = counts[token];
    }
    for (size_t i = 0; i < items.size(); ++i) {
      Tokens tokens = items[i].tokens;
      for (int32_t& id : tokens) id = id < 0 ? last_tokens_.at(-1 - id) : id;
      for (size_t group = 0; group < caches_.size(); ++group) {
        for (int at = 0; at < std::ssize(tokens); ++at) cell(items[i], group, items[i].cached + at) = tokens[at];
      }
      if (limits_.snapshots > 0) move_state(plan, items[i], tokens, *plan.sequences[i]);
    }
    Drawn drawn;
    int tokens = 0;
    for (const ops::BatchItem& item : items) {
      draw_rows(item, std::ranges::count(item.tokens, kPoisonToken) == 0, drawn);
      tokens += static_cast<int>(item.tokens.size());
    }
    EXPECT_LE(tokens, limits_.batch_tokens);
    EXPECT_LE(plan.drafts, limits_.drafts);
    EXPECT_LE(std::ssize(drawn.tokens), limits_.logit_rows);
    EXPECT_TRUE(std::ranges::is_partitioned(items, [](const auto& item) { return item.tokens.size() == 1; }));
    computed += tokens;
    ++steps;
    most_held_pages = std::max(most_held_pages, scheduler.occupancy().held_pages);
    widest_step = std::max(widest_step, static_cast<int>(items.size()));
    return drawn;
  }

  Limits limits_;
  size_t depth_;
  std::vector<Tokens> caches_;  // for each group
  std::vector<Tokens> states_;  // all that each has seen
  Tokens last_tokens_;
  std::vector<Counts> histories_;
  std::optional<Oracle> next_oracle_;  // of the job that is being added
  Tokens next_answer_;
  std::deque<std::pair<StepPlan, Drawn>> in_flight_;
};

inline std::pair<Tokens, Finish> outcome_of(Request& request) {
  Tokens tokens(256);
  const Request::News news = request.read(tokens, 0);
  tokens.resize(news.count);
  return {tokens, news.finish};
}

inline Tokens counting(int count, int from = 0) {
  Tokens tokens(count);
  std::iota(tokens.begin(), tokens.end(), from);
  return tokens;
}

inline Limits roomy() {
  return {
      .sequences = 4, .batch_tokens = 48, .logit_rows = 8, .positions = 256, .groups = {{.pages = 64}}, .drafts = 7};
}

// Reads a request, and gives a constrained one its masks when it gets round to it.
struct Client {
  std::shared_ptr<Request> request;
  Tokens tokens;
  Finish finish = Finish::kNone;
  size_t masks_given = 0;

  void attend() {
    const auto [news, ending] = outcome_of(*request);
    tokens.insert(tokens.end(), news.begin(), news.end());
    finish = ending;
    const size_t ahead = random_int(1, 2);
    while (request->job().mask_bits > 0 && masks_given < tokens.size() + ahead) request->allow(mask_of(masks_given++));
  }

  void check(const Groups& groups = {{}}) const {
    Answer expected = run_alone(request->job(), groups);
    if (finish == Finish::kCancelled) {
      EXPECT_TRUE(request->cancelled());
      expected.tokens.resize(std::min(expected.tokens.size(), tokens.size()));
    } else {
      EXPECT_EQ(finish, request->job().stop_tokens == Tokens{expected.tokens.back()} ? Finish::kStop : Finish::kLength);
    }
    ASSERT_EQ(tokens, expected.tokens);
    std::vector<TokenLogprobs> logprobs(tokens.size());
    if (request->job().alternatives < 0) return;
    request->logprobs(0, logprobs);
    for (size_t i = 0; i < tokens.size(); ++i) ASSERT_EQ(logprobs[i].logprob, expected.logprobs[i]) << i;
  }
};

}  // namespace anywarp::test::rig
