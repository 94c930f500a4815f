#include "support/scheduler_rig.h"

namespace anywarp::test::rig {
namespace {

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

// Tokens a second of so many sequences, where a step of more than 16 takes `padded` seconds instead of one.
double rate_of_crowd(int sequences, double padded) {
  constexpr int kAnswer = 200;
  Rig rig({.sequences = 20, .batch_tokens = 64, .logit_rows = 20, .positions = 256, .groups = {{.pages = 160}}}, 2,
          false, BatchTrimmer());
  rig.plain_seconds = [=](int tokens) { return tokens > 16 ? padded : 1; };
  std::vector<Client> clients(sequences);
  for (int i = 0; i < sequences; ++i) clients[i].request = rig.add({.prompt = {1, i}, .max_tokens = kAnswer});
  for (int step = 0; step < kAnswer / 2; ++step) rig.turn();
  for (Client& client : clients) client.attend();
  const auto [slowest, fastest] = std::ranges::minmax(clients, {}, [](const Client& one) { return one.tokens.size(); });
  EXPECT_LE(fastest.tokens.size(), slowest.tokens.size() + 1);
  rig.finish();
  for (Client& client : clients) {
    client.attend();
    client.check();
  }
  return sequences * kAnswer / rig.seconds;
}

TEST(Scheduler, SequencesTakeTurnsOnlyWherePaddingCostsMoreThanTheyAdd) {
  for (const int sequences : {17, 18, 20}) {
    EXPECT_GT(rate_of_crowd(sequences, 1.3), 0.98 * 16) << sequences;
    EXPECT_GT(rate_of_crowd(sequences, 1.01), 0.98 * sequences / 1.01) << sequences;
  }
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
}  // namespace anywarp::test::rig
