// The scheduler against a stand-in device, whose "model" draws a hash of everything that the cache holds for a
// sequence in each group, of its recurrent state, its penalty history and its position. A wrong, stale or shared page,
// snapshot or history therefore changes the answer.
#include "engine/schedule/scheduler.h"

#include <algorithm>
#include <numeric>

#include "engine/schedule/pacer.h"
#include "support/values.h"

namespace anywarp::test {
namespace {

using Tokens = std::vector<int32_t>;

constexpr int kVocabulary = 50;
constexpr int32_t kPoisonToken = 777;  // makes the logits NaN

uint32_t extend(uint32_t digest, int32_t token) { return scramble(digest + token + 1); }

// The mask of a constrained request's token number `index`: all but one.
std::vector<uint32_t> mask_of(size_t index) {
  std::vector<uint32_t> mask = {~0U, (1U << (kVocabulary - 32)) - 1};
  mask[index % kVocabulary / 32] &= ~(1U << index % kVocabulary % 32);
  return mask;
}

int32_t draw(uint32_t digest, const std::vector<uint32_t>& mask) {
  const auto token = static_cast<int32_t>(digest % kVocabulary);
  return mask.empty() || allows(mask.data(), token) ? token : (token + 1) % kVocabulary;
}

float logprob_of(uint32_t digest, int32_t token) { return static_cast<float>(extend(digest, token) % 1000); }

struct Answer {
  Tokens tokens;
  Floats logprobs;
};

using Groups = std::vector<PageGroupSize>;

// `token_at(group, position)` is asked only for the positions that a layer of that group reads.
uint32_t digest_of(const Groups& groups, int length, const std::function<int32_t(size_t, int)>& token_at) {
  uint32_t digest = 0;
  for (size_t group = 0; group < groups.size(); ++group) {
    const int window = groups[group].window;
    for (int position = window > 0 ? std::max(length - window, 0) : 0; position < length; ++position)
      digest = extend(digest, token_at(group, position));
  }
  return digest;
}

// What the sampler adds: the position, and with penalties the history.
uint32_t as_sampled(uint32_t digest, const SamplingRow& row, int position, const Tokens& history) {
  digest = extend(digest, position);
  return has_penalties(row) ? std::accumulate(history.begin(), history.end(), digest, extend) : digest;
}

Answer run_alone(const Job& job, const Groups& groups = {{}}) {
  const bool scoring = job.output == Job::Output::kScores;
  Tokens seen(job.prompt.begin(), scoring ? job.prompt.begin() + 1 : job.prompt.end());
  Answer answer;
  for (size_t i = 0; i < (scoring ? job.scored.size() : job.max_tokens); ++i) {
    const auto length = static_cast<int>(seen.size());
    uint32_t digest = digest_of(groups, length, [&](size_t /*group*/, int position) { return seen[position]; });
    if (!scoring) digest = as_sampled(digest, job.sampling, length, seen);
    const int32_t token =
        scoring ? job.scored[i] : draw(digest, job.mask_bits > 0 ? mask_of(i) : std::vector<uint32_t>());
    answer.tokens.push_back(token);
    answer.logprobs.push_back(logprob_of(digest, token));
    seen.push_back(token);
    if (std::ranges::count(job.stop_tokens, token) > 0) break;
  }
  return answer;
}

// Guesses the job's own answer, but for a wrong token now and then.
Drafter drafter_for(const Job& job, const Groups& groups, int one_wrong_in) {
  return [answer = run_alone(job, groups).tokens, start = job.prompt.size(), one_wrong_in](
             std::span<const int32_t> tokens, int most) {
    Tokens drafts(answer.begin() + std::ssize(tokens) - start, answer.end());
    drafts.resize(std::min(most, 7), 3);
    for (int32_t& draft : drafts) draft += one_wrong_in > 0 && random_int(1, one_wrong_in) == 1 ? 1 : 0;
    return drafts;
  };
}

Tokens answer_alone(const Job& job) { return run_alone(job).tokens; }

class Rig {
 public:
  explicit Rig(const Limits& limits, size_t depth = 2)
      : scheduler(limits),
        limits_(limits),
        depth_(depth),
        states_(limits.sequences + limits.snapshots),
        last_tokens_(limits.sequences),
        histories_(limits.sequences) {
    for (const PageGroupSize& group : limits.groups) caches_.emplace_back(size_t{kPageTokens} * group.pages);
  }

  std::shared_ptr<Request> add(Job job) {
    auto request = std::make_shared<Request>(std::move(job));
    scheduler.add(request);
    return request;
  }

  // One turn of the engine's loop. False if there was nothing to do.
  bool turn() {
    StepPlan plan = scheduler.plan(prompt_tokens);
    const bool planned = !plan.sequences.empty();
    if (planned) {
      Drawn drawn = execute(plan);
      in_flight_.emplace_back(std::move(plan), std::move(drawn));
    }
    if (in_flight_.empty()) return false;
    if (!planned || in_flight_.size() == depth_) {
      const auto& [oldest, drawn] = in_flight_.front();
      scheduler.complete(oldest, {drawn.tokens, drawn.logprobs.data()});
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
  int computed = 0;
  int steps = 0;
  int widest_step = 0;
  int most_held_pages = 0;

 private:
  struct Drawn {
    Tokens tokens;
    std::vector<TokenLogprobs> logprobs;
  };

  // A step's sequences run side by side, so none may write a row that another uses.
  void move_state(const StepPlan& plan, const ops::BatchItem& item, const Tokens& tokens, const Sequence& sequence) {
    for (const ops::BatchItem& other : plan.input.items) {
      if (&other == &item) continue;
      EXPECT_NE(item.state.to, other.state.to);
      EXPECT_NE(item.state.to, other.state.from);
    }
    Tokens state = item.cached > 0 ? states_.at(item.state.from) : Tokens();
    EXPECT_EQ(state, Tokens(sequence.tokens.begin(), sequence.tokens.begin() + item.cached));
    state.insert(state.end(), tokens.begin(), tokens.end());
    states_.at(item.state.to) = state;
  }

  int32_t& cell(const ops::BatchItem& item, size_t group, int position) {
    const int32_t page = item.pages.at(group * (item.pages.size() / caches_.size()) + position / kPageTokens);
    return caches_[group].at(page * kPageTokens + position % kPageTokens);
  }

  void draw_rows(const ops::BatchItem& item, bool finite, Drawn& drawn) {
    Tokens& history = histories_.at(item.sampling.slot);
    for (int row = 0; row < item.logit_rows; ++row) {
      const int length = item.cached + static_cast<int>(item.tokens.size()) - (item.logit_rows - 1 - row);
      uint32_t digest =
          digest_of(limits_.groups, length, [&](size_t group, int position) { return cell(item, group, position); });
      if (item.scored.empty()) digest = as_sampled(digest, item.sampling, item.sampling.position + row, history);
      const int32_t token = last_tokens_.at(item.sampling.slot) = draw(digest, item.mask);
      if (has_penalties(item.sampling)) history.push_back(token);
      drawn.tokens.push_back(finite ? token : kNonFiniteToken);
      drawn.logprobs.push_back({logprob_of(digest, item.scored.empty() ? token : item.scored[row])});
    }
  }

  // All items write their pages before any reads, as on a device.
  Drawn execute(const StepPlan& plan) {
    const std::vector<ops::BatchItem>& items = plan.input.items;
    for (const auto& [slot, prompt, answer] : plan.input.histories) {
      histories_.at(slot).assign(prompt.begin(), prompt.end());
      histories_[slot].insert(histories_[slot].end(), answer.begin(), answer.end());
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
  std::vector<Tokens> histories_;
  std::deque<std::pair<StepPlan, Drawn>> in_flight_;
};

std::pair<Tokens, Finish> outcome_of(Request& request) {
  Tokens tokens(256);
  const Request::News news = request.read(tokens, 0);
  tokens.resize(news.count);
  return {tokens, news.finish};
}

Tokens counting(int count, int from = 0) {
  Tokens tokens(count);
  std::iota(tokens.begin(), tokens.end(), from);
  return tokens;
}

Limits roomy() {
  return {.sequences = 4, .batch_tokens = 48, .logit_rows = 8, .positions = 256, .groups = {{.pages = 64}}};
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

Job random_job(const Groups& groups = {{}}) {
  Tokens prompt = counting(random_int(2, 120), random_int(0, 1));
  prompt[random_int(0, static_cast<int>(prompt.size()) - 1)] += random_int(0, 1);
  if (random_int(0, 5) == 0)
    return {.output = Job::Output::kScores,
            .prompt = {prompt.begin(), prompt.end() - 1},
            .alternatives = 0,
            .reuse_prefix = false,
            .scored = {prompt.begin() + 1, prompt.end()}};
  Job job{.prompt = {prompt.begin() + random_int(0, 1), prompt.end()},
          .sampling = {.top_p = 1, .repetition_penalty = random_int(0, 2) == 0 ? 2.0F : 1.0F},
          .max_tokens = random_int(1, 70),
          .stop_tokens = {random_int(0, 99)},
          .alternatives = random_int(-1, 0),
          .mask_bits = random_int(0, 3) == 0 ? kVocabulary : 0,
          .cache_salt = random_int(0, 5) == 0 ? "other" : ""};
  if (random_int(0, 2) == 0) job.drafter = drafter_for(job, groups, 4);
  return job;
}

Limits random_limits() {
  const int sequences = random_int(1, 6);
  return {.sequences = sequences,
          .batch_tokens = random_int(sequences, 90),
          .logit_rows = random_int(sequences, 12),
          .positions = 192,
          .groups = {{.pages = random_int(6, 14)}}};
}

PageGroupSize random_window() {
  PageGroupSize group{.window = random_int(1, 80)};
  group.pages = group.window_pages() + random_int(0, 7);
  return group;
}

// Every request must get the answer that it would get alone, and nothing may leak.
void check_random_traffic(const std::function<void(Limits&)>& adapt) {
  int64_t preemptions = 0;
  int reused = 0;
  for (int round = 0; round < 150 && !testing::Test::HasFailure(); ++round) {
    SCOPED_TRACE(round);
    Limits limits = random_limits();
    adapt(limits);
    Rig rig(limits, random_int(1, 2));
    rig.prompt_tokens = random_int(1, 100);
    std::vector<Client> clients;
    const auto turn = [&] {
      rig.turn();
      for (Client& client : clients) {
        if (client.finish == Finish::kNone && random_int(0, 2) > 0) client.attend();
      }
    };
    for (int i = 0; i < 14; ++i) {
      clients.push_back({rig.add(random_job(limits.groups))});
      for (int turns = random_int(0, 12); turns > 0; --turns) turn();
      if (random_int(0, 4) == 0) clients[random_int(0, i)].request->cancel();
    }
    for (int turns = 0; std::ranges::count(clients, Finish::kNone, &Client::finish) > 0; ++turns) {
      ASSERT_LT(turns, 20000) << "no progress";
      turn();
    }
    rig.finish();
    for (const Client& client : clients) {
      client.check(limits.groups);
      reused += client.request->cached_tokens() > 0 ? 1 : 0;
    }
    preemptions += rig.scheduler.occupancy().preemptions;
  }
  EXPECT_GT(preemptions, 100);
  EXPECT_GT(reused, 50);
}

TEST(Scheduler, RandomTraffic) {
  check_random_traffic([](Limits& /*limits*/) {});
}

TEST(Scheduler, RandomTrafficWithRecurrentStates) {
  check_random_traffic([](Limits& limits) { limits.snapshots = random_int(1, 8); });
}

// The cache may be smaller than a sequence.
TEST(Scheduler, RandomTrafficWithAWindow) {
  check_random_traffic([](Limits& limits) { limits.groups = {random_window()}; });
}

TEST(Scheduler, RandomTrafficWithGlobalAndWindowedLayers) {
  check_random_traffic([](Limits& limits) { limits.groups = {random_window(), limits.groups[0], random_window()}; });
}

TEST(Scheduler, RandomTrafficWithWindowsAndRecurrentStates) {
  check_random_traffic([](Limits& limits) {
    limits.groups.push_back(random_window());
    limits.snapshots = random_int(1, 8);
  });
}

// Its first step is empty, since the one token left to compute waits for a mask.
TEST(Scheduler, ASlotsHistoryIsReplacedEvenIfItsFirstMaskIsLate) {
  Rig rig(roomy());
  Job job{.prompt = counting(65), .sampling = {.top_p = 1, .repetition_penalty = 2}, .max_tokens = 4};
  rig.add(job);
  rig.finish();
  job.mask_bits = kVocabulary;
  Client client{rig.add(job)};
  EXPECT_FALSE(rig.turn());
  while (client.finish == Finish::kNone) {
    client.attend();
    rig.turn();
  }
  EXPECT_EQ(client.request->cached_tokens(), 64);
  client.check();
}

TEST(Scheduler, RightDraftsSaveSteps) {
  Rig rig(roomy());
  Job job{.prompt = counting(10), .max_tokens = 81};
  job.drafter = drafter_for(job, roomy().groups, 0);
  const auto request = rig.add(job);
  rig.finish();
  EXPECT_EQ(outcome_of(*request).first, answer_alone(job));
  EXPECT_EQ(rig.steps, 1 + 10);
}

TEST(Scheduler, OnlyRequestsWithOneSaltSharePages) {
  Rig rig(roomy());
  for (const auto& [salt, cached] : {std::pair{"a", 0}, {"", 0}, {"b", 0}, {"a", 96}, {"", 96}}) {
    const auto request = rig.add({.prompt = counting(100), .cache_salt = salt});
    rig.finish();
    EXPECT_EQ(request->cached_tokens(), cached) << salt;
  }
}

// The window's pages from the prompt's end outlast those that the long answer left behind.
TEST(Scheduler, WindowedLayersGivePagesUpAndStillServeTheNextTurn) {
  Limits limits = roomy();
  limits.positions = 2048;
  limits.groups = {{.window = 40, .pages = 9}, {.pages = 64}};
  Rig rig(limits);
  rig.add({.prompt = counting(1000, 1000), .max_tokens = 250});
  rig.finish();
  EXPECT_LE(rig.most_held_pages, 40 + 9);
  Job next{.prompt = counting(1040, 1000)};
  next.prompt[997] = 0;
  const auto second = rig.add(next);
  rig.finish();
  EXPECT_EQ(second->cached_tokens(), 992);
  EXPECT_EQ(outcome_of(*second).first, run_alone(next, limits.groups).tokens);
}

TEST(Prefix, AVeryLongOneIsFreedWithoutRecursion) {
  const auto root = std::make_shared<Prefix>();
  Prefix::Ptr prefix = root;
  for (int page = 0; page < 1 << 18; ++page) prefix = prefix->extend("page");
  EXPECT_TRUE(root->find("page"));
  prefix.reset();
  EXPECT_FALSE(root->find("page"));
}

TEST(Scheduler, AWindowBoundsThePagesOfALongSequence) {
  Limits limits = roomy();
  limits.positions = 4096;
  limits.groups = {{.window = 50, .pages = 5}};
  Rig rig(limits);
  const auto request = rig.add({.prompt = counting(3000, 1000), .max_tokens = 200});
  rig.finish();
  EXPECT_EQ(outcome_of(*request).first, run_alone(request->job(), limits.groups).tokens);
  EXPECT_EQ(rig.computed, 3199);
  EXPECT_LE(rig.most_held_pages, 5);
}

// Templates drop the tokens that opened an answer, and its reasoning, from later turns.
TEST(Scheduler, ASecondTurnGoesOnFromASnapshotEvenIfTheFirstAnswerWasRewritten) {
  for (const int length : {70, 96, 97, 103, 104, 150}) {
    Limits limits = roomy();
    limits.snapshots = 2;
    limits.positions = 512;
    Rig rig(limits);
    rig.add({.prompt = counting(length), .max_tokens = 200});
    rig.finish();
    Job next{.prompt = counting(length + 40)};
    next.prompt[length - 4] = 0;
    const auto second = rig.add(next);
    rig.finish();
    EXPECT_EQ(second->cached_tokens(), (length - 8) / kPageTokens * kPageTokens) << length;
    EXPECT_EQ(outcome_of(*second).first, answer_alone(next));
  }
}

TEST(Scheduler, ASharedStartGetsASnapshotOnceItHasBeenSeenTwice) {
  Limits limits = roomy();
  limits.batch_tokens = 256;
  limits.snapshots = 4;
  Rig rig(limits);
  for (const auto& [question, cached] : {std::pair{500, 0}, {600, 0}, {700, 64}}) {
    Job job{.prompt = counting(200)};
    job.prompt[70] = question;
    const auto request = rig.add(job);
    rig.finish();
    EXPECT_EQ(request->cached_tokens(), cached);
  }
}

// Short requests keep coming faster than they can be served. Each request is still owed an end within the time that
// those ahead of it would take one after the other, a token a step.
TEST(Scheduler, EndlessArrivalsStarveNoRequest) {
  for (int round = 0; round < 30 && !HasFailure(); ++round) {
    Rig rig(random_limits(), random_int(1, 2));
    std::vector<Client> clients;
    size_t turns = 0;
    for (int i = 0; i < 4; ++i) {
      rig.add({.prompt = {i}, .max_tokens = 3});
      const Job job = i == 3 ? Job{.prompt = counting(150, 7), .max_tokens = 42} : random_job();  // the whole cache
      clients.push_back({rig.add(job)});
      turns += 2 * (job.prompt.size() + job.max_tokens + 4);
    }
    for (; turns > 0 && std::ranges::count(clients, Finish::kNone, &Client::finish) > 0; --turns) {
      rig.add({.prompt = {1}, .max_tokens = 9});
      rig.turn();
      for (Client& client : clients) client.attend();
    }
    for (const Client& client : clients) client.check();
  }
}

TEST(Scheduler, ARequestWithoutItsMaskHoldsUpNoOther) {
  Rig rig(roomy());
  const auto held = rig.add({.prompt = counting(40), .max_tokens = 1, .mask_bits = kVocabulary});
  const auto free = rig.add({.prompt = counting(40), .max_tokens = 9});
  while (rig.turn()) continue;
  EXPECT_EQ(outcome_of(*free).first, answer_alone(free->job()));
  EXPECT_EQ(outcome_of(*held), std::pair(Tokens(), Finish::kNone));
  held->allow(mask_of(0));
  rig.finish();
  EXPECT_EQ(outcome_of(*held).first, answer_alone(held->job()));
}

TEST(Scheduler, PromptsArePacedOnlyWhileOthersDecode) {
  Rig rig(roomy(), 1);
  rig.prompt_tokens = 10;
  rig.add({.prompt = counting(40), .max_tokens = 3});
  rig.turn();
  rig.add({.prompt = counting(200, 1)});
  rig.add({.prompt = counting(200, 2)});
  for (const int computed : {40 + 11, 40 + 22, 40 + 22 + 48}) {
    rig.turn();
    EXPECT_EQ(rig.computed, computed);
  }
}

TEST(Pacer, SettlesAtHalfASecondOrThreeDecodeSteps) {
  for (const auto& [decode, per_token, settled] : {std::tuple{0.02, 0.004, 120}, {1.0, 0.1, 20}, {0.1, 1.0, 8}}) {
    Pacer pacer;
    pacer.observe(0, decode);
    for (int step = 0; step < 20; ++step) {
      pacer.observe(pacer.prompt_tokens(), decode + pacer.prompt_tokens() * per_token);
      if (per_token < 0.01) pacer.observe(2, decode + 2 * per_token);  // the end of a prompt
    }
    EXPECT_NEAR(pacer.prompt_tokens(), settled, 2);
  }
}

TEST(Pacer, StreamsOnlyIfTheExpertsCrossInTime) {
  constexpr double kCpuSeconds = 0.004;  // for a token
  for (const auto& [bus, per_token, streams] :
       {std::tuple{0.37, 4e-5, true}, {0.2, 4e-4, true}, {9.0, 4e-5, false}, {0.45, 4e-3, false}}) {
    const Streaming streaming{bus, static_cast<int>(bus / kCpuSeconds)};
    Pacer pacer(streaming);
    double seconds = 0;
    for (int step = 0; step < 20; ++step) {
      const int tokens = std::min(pacer.prompt_tokens(), 4096);
      const bool streamed = tokens >= streaming.least_tokens;
      seconds = streamed ? std::max(bus, tokens * per_token) : tokens * kCpuSeconds;
      pacer.observe(tokens, seconds, streamed);
      EXPECT_TRUE(seconds < 1 || (step == 0 && per_token > 1e-3)) << bus << ", step " << step;
    }
    EXPECT_LT(seconds, 0.75);
    EXPECT_EQ(pacer.prompt_tokens() > 1000, streams) << bus;
  }
}

TEST(Scheduler, SeveralAnswersToOnePromptComputeItOnce) {
  Rig rig(roomy());
  for (int i = 0; i < 4; ++i) rig.add({.prompt = counting(100), .max_tokens = 5});
  rig.finish();
  EXPECT_EQ(rig.computed, 100 + 3 * 4 + 4 * 4);
  EXPECT_EQ(rig.widest_step, 4);
}

TEST(Scheduler, ASecondTurnReusesTheWholePagesOfTheFirst) {
  Rig rig(roomy());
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
  Rig rig(roomy());
  for (const int cached : {0, 32}) {
    const auto request = rig.add({.prompt = counting(64)});
    rig.finish();
    EXPECT_EQ(request->cached_tokens(), cached);
    EXPECT_EQ(outcome_of(*request).first, answer_alone(request->job()));
  }
}

TEST(Scheduler, AFullCachePreemptsAndRecomputes) {
  Rig rig({.sequences = 2, .batch_tokens = 48, .logit_rows = 2, .positions = 128, .groups = {{.pages = 4}}});
  const std::vector requests = {rig.add({.prompt = counting(20), .max_tokens = 100}),
                                rig.add({.prompt = counting(20, 1), .max_tokens = 100})};
  rig.finish();
  EXPECT_EQ(rig.widest_step, 2);
  EXPECT_GT(rig.computed, 2 * 119);
  for (const auto& request : requests) EXPECT_EQ(outcome_of(*request).first, answer_alone(request->job()));
}

TEST(Scheduler, CancellingStopsALongPromptWithinAStep) {
  Rig rig(roomy());
  const auto request = rig.add({.prompt = counting(250)});
  rig.turn();
  request->cancel();
  rig.finish();
  EXPECT_EQ(rig.computed, roomy().batch_tokens);
  EXPECT_EQ(outcome_of(*request), std::pair(Tokens(), Finish::kCancelled));
}

TEST(Scheduler, NonFiniteLogitsFailOnlyTheirOwnRequest) {
  Rig rig(roomy());
  const auto bad = rig.add({.prompt = {1, kPoisonToken}, .max_tokens = 9});
  const auto good = rig.add({.prompt = {1, 2}, .max_tokens = 9});
  rig.finish();
  EXPECT_TRUE(refuses(Status::kNumeric, "--dtype bfloat16", [&] { outcome_of(*bad); }));
  EXPECT_EQ(outcome_of(*good).first, answer_alone(good->job()));
}

// The benchmark's decode clock starts when the last sequence has its first token, so none may be ahead by then.
TEST(Scheduler, SequencesInLockstepDecodeOnlyAfterEveryPrompt) {
  for (const int length : {1, 24, 48, 100}) {
    Rig rig(roomy(), 1);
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
