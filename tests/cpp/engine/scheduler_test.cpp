// The scheduler against a stand-in device, whose "model" draws a hash of everything that the cache holds for a
// sequence. A wrong, stale or shared page therefore changes the answer.
#include "engine/scheduler.h"

#include <algorithm>
#include <numeric>

#include "support/values.h"

namespace anywarp::test {
namespace {

using Tokens = std::vector<int32_t>;

constexpr int kVocabulary = 50;
constexpr int32_t kPoisonToken = 777;  // makes the logits NaN

uint32_t extend(uint32_t digest, int32_t token) { return scramble(digest + token + 1); }

Tokens answer_alone(const Job& job) {
  uint32_t digest = std::accumulate(job.prompt.begin(), job.prompt.end(), 0U, extend);
  Tokens answer;
  do {
    answer.push_back(static_cast<int32_t>(digest % kVocabulary));
    digest = extend(digest, answer.back());
  } while (std::ssize(answer) < job.max_tokens && std::ranges::count(job.stop_tokens, answer.back()) == 0);
  return answer;
}

class Rig {
 public:
  explicit Rig(const Limits& limits, size_t depth = 2)
      : scheduler(limits),
        limits_(limits),
        depth_(depth),
        cache_(size_t{kPageTokens} * limits.pages),
        last_tokens_(limits.sequences) {}

  std::shared_ptr<Request> add(Job job) {
    auto request = std::make_shared<Request>(std::move(job));
    scheduler.add(request);
    return request;
  }

  // One turn of the engine's loop. False if there was nothing to do.
  bool turn() {
    StepPlan plan = scheduler.plan();
    const bool planned = !plan.items.empty();
    if (planned) {
      Tokens drawn = execute(plan);
      in_flight_.emplace_back(std::move(plan), std::move(drawn));
    }
    if (in_flight_.empty()) return false;
    if (!planned || in_flight_.size() == depth_) {
      scheduler.complete(in_flight_.front().first, in_flight_.front().second);
      in_flight_.pop_front();
    }
    return true;
  }

  void finish() {
    for (int turns = 0; turn(); ++turns) ASSERT_LT(turns, 100000) << "no progress";
    EXPECT_TRUE(scheduler.idle());
    EXPECT_EQ(scheduler.available_pages(), limits_.pages);
  }

  Scheduler scheduler;
  int computed = 0;
  int widest_step = 0;

 private:
  Tokens execute(const StepPlan& plan) {
    Tokens drawn;
    int tokens = 0;
    for (const ops::BatchItem& item : plan.items) {
      const auto cell = [&](int position) -> int32_t& {
        return cache_.at(item.pages.at(position / kPageTokens) * kPageTokens + position % kPageTokens);
      };
      int end = item.cached;
      for (const int32_t id : item.tokens) cell(end++) = id < 0 ? last_tokens_.at(-1 - id) : id;
      uint32_t digest = 0;
      bool finite = true;
      for (int position = 0; position < end; ++position) {
        digest = extend(digest, cell(position));
        finite = finite && cell(position) != kPoisonToken;
      }
      if (item.logit_rows > 0) last_tokens_.at(item.sampling.slot) = static_cast<int32_t>(digest % kVocabulary);
      drawn.insert(drawn.end(), item.logit_rows, finite ? static_cast<int32_t>(digest % kVocabulary) : kNonFiniteToken);
      tokens += static_cast<int>(item.tokens.size());
    }
    EXPECT_LE(tokens, limits_.batch_tokens);
    EXPECT_LE(std::ssize(drawn), limits_.logit_rows);
    EXPECT_TRUE(std::ranges::is_partitioned(plan.items, [](const auto& item) { return item.tokens.size() == 1; }));
    computed += tokens;
    widest_step = std::max(widest_step, static_cast<int>(plan.items.size()));
    return drawn;
  }

  Limits limits_;
  size_t depth_;
  Tokens cache_;
  Tokens last_tokens_;
  std::deque<std::pair<StepPlan, Tokens>> in_flight_;
};

std::pair<Tokens, Finish> outcome_of(Request& request) {
  Tokens tokens(1000);
  const Request::News news = request.read(tokens, 0);
  tokens.resize(news.count);
  return {tokens, news.finish};
}

Tokens counting(int count, int from = 0) {
  Tokens tokens(count);
  std::iota(tokens.begin(), tokens.end(), from);
  return tokens;
}

constexpr Limits kRoomy{.sequences = 4, .batch_tokens = 48, .logit_rows = 8, .positions = 256, .pages = 64};

TEST(Scheduler, RandomTrafficGivesTheAnswersOfEachRequestAlone) {
  for (int round = 0; round < 150; ++round) {
    const int sequences = random_int(1, 6);
    Rig rig({.sequences = sequences,
             .batch_tokens = random_int(sequences, 90),
             .logit_rows = sequences,
             .positions = 192,
             .pages = random_int(6, 14)},
            random_int(1, 2));
    std::vector<std::shared_ptr<Request>> requests;
    for (int i = 0; i < 14; ++i) {
      Job job{.prompt = counting(random_int(1, 120), random_int(0, 1)),
              .max_tokens = random_int(1, 70),
              .stop_tokens = {random_int(0, 99)}};
      job.prompt[random_int(0, static_cast<int>(job.prompt.size()) - 1)] += random_int(0, 1);
      requests.push_back(rig.add(job));
      for (int turns = random_int(0, 12); turns > 0; --turns) rig.turn();
      if (random_int(0, 4) == 0) requests[random_int(0, i)]->cancel();
    }
    rig.finish();
    for (const std::shared_ptr<Request>& request : requests) {
      const auto [tokens, finish] = outcome_of(*request);
      Tokens expected = answer_alone(request->job());
      if (finish == Finish::kCancelled) {
        EXPECT_TRUE(request->cancelled());
        expected.resize(std::min(expected.size(), tokens.size()));
      } else {
        EXPECT_EQ(finish, expected.back() == request->job().stop_tokens[0] ? Finish::kStop : Finish::kLength);
      }
      ASSERT_EQ(tokens, expected) << "round " << round;
    }
  }
}

TEST(Scheduler, ASecondTurnReusesTheWholePagesOfTheFirst) {
  Rig rig(kRoomy);
  const auto first = rig.add({.prompt = counting(50), .max_tokens = 20});
  rig.finish();
  EXPECT_EQ(rig.computed, 50 + 19);
  Job next{.prompt = counting(50)};
  for (const int32_t token : outcome_of(*first).first) next.prompt.push_back(token);
  const auto second = rig.add(next);
  rig.finish();
  EXPECT_EQ(second->cached_tokens(), 64);
  EXPECT_EQ(rig.computed, 69 + 70 - 64);
}

TEST(Scheduler, ARepeatedPromptStillComputesItsLastToken) {
  Rig rig(kRoomy);
  for (const int cached : {0, 32}) {
    const auto request = rig.add({.prompt = counting(64)});
    rig.finish();
    EXPECT_EQ(request->cached_tokens(), cached);
    EXPECT_EQ(outcome_of(*request).first, answer_alone(request->job()));
  }
}

TEST(Scheduler, AFullCachePreemptsAndRecomputes) {
  Rig rig({.sequences = 2, .batch_tokens = 48, .logit_rows = 2, .positions = 128, .pages = 4});
  const std::vector requests = {rig.add({.prompt = counting(20), .max_tokens = 100}),
                                rig.add({.prompt = counting(20, 1), .max_tokens = 100})};
  rig.finish();
  EXPECT_EQ(rig.widest_step, 2);
  EXPECT_GT(rig.computed, 2 * 119);
  for (const auto& request : requests) EXPECT_EQ(outcome_of(*request).first, answer_alone(request->job()));
}

TEST(Scheduler, CancellingStopsALongPromptWithinAStep) {
  Rig rig(kRoomy);
  const auto request = rig.add({.prompt = counting(250)});
  rig.turn();
  request->cancel();
  rig.finish();
  EXPECT_EQ(rig.computed, kRoomy.batch_tokens);
  EXPECT_EQ(outcome_of(*request), std::pair(Tokens(), Finish::kCancelled));
}

TEST(Scheduler, NonFiniteLogitsFailOnlyTheirOwnRequest) {
  Rig rig(kRoomy);
  const auto bad = rig.add({.prompt = {1, kPoisonToken}, .max_tokens = 9});
  const auto good = rig.add({.prompt = {1, 2}, .max_tokens = 9});
  rig.finish();
  EXPECT_TRUE(refuses(Status::kNumeric, "--dtype bfloat16", [&] { outcome_of(*bad); }));
  EXPECT_EQ(outcome_of(*good).first, answer_alone(good->job()));
}

// The benchmark's decode clock starts when the last sequence has its first token, so none may be ahead by then.
TEST(Scheduler, SequencesInLockstepDecodeOnlyAfterEveryPrompt) {
  for (const int length : {1, 24, 48, 100}) {
    Rig rig(kRoomy, 1);
    std::vector<std::shared_ptr<Request>> requests(4);
    for (auto& request : requests)
      request = rig.add({.prompt = counting(length), .max_tokens = 5, .reuse_prefix = false, .lockstep = true});
    while (rig.computed < 4 * length) rig.turn();
    for (const auto& request : requests) EXPECT_EQ(outcome_of(*request).first.size(), 1) << length;
    rig.finish();
  }
}

}  // namespace
}  // namespace anywarp::test
