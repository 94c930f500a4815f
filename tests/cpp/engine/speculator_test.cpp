// Drafts from the context, and the choice of how many drafts a step gets, on a stand-in device with known step times.
#include <random>

#include "engine/speculate/context_drafter.h"
#include "support/scheduler_rig.h"

namespace anywarp::test::rig {
namespace {

Tokens tokens_of(const std::vector<Guess>& guesses) {
  Tokens tokens(guesses.size());
  std::ranges::transform(guesses, tokens.begin(), &Guess::token);
  return tokens;
}

Tokens drafts_after(const Tokens& prompt, int most) { return tokens_of(ContextDrafter(prompt).guess(prompt, most)); }

TEST(ContextDrafter, FollowsTheLongestMatchAndThenTheLatest) {
  EXPECT_EQ(drafts_after({1, 2, 3, 4, 5, 9, 2, 3, 6, 7, 1, 2, 3}, 2), (Tokens{4, 5}));
  EXPECT_EQ(drafts_after({1, 2, 3, 4, 5, 9, 2, 3, 6, 7, 8, 2, 3}, 2), (Tokens{6, 7}));
  EXPECT_EQ(drafts_after({7, 1, 2, 1, 2}, 5), (Tokens{1, 2, 1, 2, 1}));
  for (const Tokens& unmatched : {Tokens{1}, Tokens{1, 1}, Tokens{1, 2, 3, 2}})
    EXPECT_EQ(drafts_after(unmatched, 4), Tokens());
}

TEST(ContextDrafter, LearnsItsChancesFromTokensThatNoStepChecked) {
  for (const bool repeats : {true, false}) {
    Tokens tokens = {0, 0};
    ContextDrafter drafter(tokens);
    for (int i = 0; i < 60; ++i) tokens.insert(tokens.end(), {1000 + i, 1, 2, repeats ? 3 : 2000 + i});
    tokens.insert(tokens.end(), {5, 1, 2});
    EXPECT_NEAR(drafter.guess(tokens, 1).at(0).chance, repeats ? 1 : 0, 0.1);
  }
}

TEST(Speculator, RightDraftsSaveSteps) {
  for (const int snapshots : {0, 10}) {
    Limits limits = roomy();
    limits.snapshots = snapshots;
    Rig rig(limits, 1);
    const auto request = rig.add({.prompt = counting(10), .max_tokens = 81}, Oracle{});
    rig.finish();
    EXPECT_EQ(outcome_of(*request).first, answer_alone(request->job()));
    EXPECT_EQ(rig.steps, 1 + 10);
    EXPECT_EQ(std::pair(rig.scheduler.draft_tokens(), rig.scheduler.accepted_tokens()), std::pair(70L, 70L));
  }
}

TEST(Speculator, AnAcceptedDraftAtAPagesEndLeavesASnapshot) {
  Limits limits = roomy();
  limits.snapshots = 10;
  Rig rig(limits, 1);
  const auto first = rig.add({.prompt = counting(10), .max_tokens = 60}, Oracle{});
  rig.finish();
  Job next{.prompt = counting(10)};
  for (const int32_t token : outcome_of(*first).first) next.prompt.push_back(token);
  const auto second = rig.add(next);
  rig.finish();
  EXPECT_EQ(second->cached_tokens(), 64);
  EXPECT_EQ(outcome_of(*second).first, answer_alone(next));
}

// The time of an answer, over that without drafts.
double time_with_drafts(size_t depth, double draft_seconds, double drain_seconds, int wrong_percent) {
  constexpr int kTokens = 1500;
  Limits limits = roomy();
  limits.positions = 2048;
  limits.groups[0].window = 8;
  Rig rig(limits, depth, /*timed=*/true);
  rig.draft_seconds = draft_seconds;
  rig.drain_seconds = drain_seconds;
  rig.add({.prompt = counting(10), .max_tokens = kTokens},
          Oracle{wrong_percent, 1 - static_cast<float>(wrong_percent) / 100});
  rig.finish();
  return rig.seconds / kTokens;
}

TEST(Speculator, TakesTheGainWhereThereIsOne) {
  EXPECT_LT(time_with_drafts(1, 0.05, 0, 0), 1.35 / 8 * 1.1);
  EXPECT_LT(time_with_drafts(2, 0.02, 0.1, 20), 0.35);
  EXPECT_LT(time_with_drafts(1, 0.4, 0, 20), 0.8);  // the best is two drafts, at 0.74. Seven would take 0.91
}

TEST(Speculator, LosesLittleWhereThereIsNone) {
  EXPECT_LT(time_with_drafts(1, 1, 0, 20), 1.03);     // a draft costs as much as a step
  EXPECT_LT(time_with_drafts(1, 0.5, 0, 60), 1.03);   // or more than it is likely to save
  EXPECT_LT(time_with_drafts(2, 0.01, 2, 50), 1.03);  // drafts are cheap, but waiting for the host is not
}

// Each sequence has three guesses in a third of the steps, as in prose.
struct Traffic {
  int sequences = 1;
  float claimed = 0;      // the chance of each guess
  double right = 0;       // and how often it is
  double any_drafts = 0;  // what they add to a step
  double each_draft = 0;
  double noise = 0;  // of the logarithm of a measured time
  int stalled_step = -1;
};

// The true time of a token, over that without drafts.
double time_of(const Traffic& traffic) {
  Speculator speculator({.make_drafter = [](auto /*prompt*/) { return nullptr; }});
  std::mt19937 generator(1);
  const auto uniform = [&] { return static_cast<double>(generator()) / 0x1p32; };
  double seconds = 0;
  double tokens = 0;
  for (int step = 0; step < 1000; ++step) {
    std::vector<Offer> offers(traffic.sequences);
    for (Offer& offer : offers) offer.guesses.assign(uniform() < 1.0 / 3 ? 3 : 0, {.chance = traffic.claimed});
    int drafts = 0;
    for (const int count : speculator.choose(offers, 32, /*drains=*/false)) {
      int accepted = 0;
      while (accepted < count && uniform() < traffic.right) ++accepted;
      speculator.note_accepted(accepted);
      drafts += count;
      tokens += 1 + accepted;
    }
    const double taken = 1 + (drafts > 0 ? traffic.any_drafts + traffic.each_draft * drafts : 0);
    const double error = step == traffic.stalled_step ? 1000 : std::exp(traffic.noise * (2 * uniform() - 1));
    speculator.observe(traffic.sequences, drafts, taken * error, StepTimes::Start::kAtOnce);
    seconds += taken;
  }
  return seconds * traffic.sequences / tokens;
}

TEST(Speculator, LosesLittleWhereItsForecastsAreWrong) {
  EXPECT_LT(time_of({.claimed = 0.5F, .right = 0.05, .each_draft = 0.25}), 1.02);
  EXPECT_LT(time_of({.claimed = 0.3F, .right = 0.3, .each_draft = 0.6, .noise = 0.7}), 1.02);
  // A large batch, whose steps with drafts are not replayed as graphs.
  EXPECT_LT(time_of({.sequences = 32, .claimed = 0.6F, .right = 0.6, .any_drafts = 2}), 1.02);
}

TEST(Speculator, KeepsItsGainAfterAStall) {
  const Traffic smooth{.sequences = 8, .claimed = 0.7F, .right = 0.7, .each_draft = 0.02};
  Traffic stalled = smooth;
  stalled.stalled_step = 50;
  EXPECT_LT(time_of(smooth), 0.8);
  EXPECT_LT(time_of(stalled), time_of(smooth) + 0.01);
}

TEST(Speculator, StepsWithoutDraftsStillOverlap) {
  Rig rig(roomy(), 2, /*timed=*/true);
  rig.add({.prompt = counting(10), .max_tokens = 100}, Oracle{100, 0.05F});
  rig.finish();
  EXPECT_EQ(rig.overlapped_steps, rig.steps - 1);
}

TEST(Speculator, KeepsAStepOnItsSideOfAChangeInRounding) {
  const Speculator speculator({.rounding_changes_at = 8});
  for (const auto& [sequences, room] : {std::pair{1, 6}, {7, 0}, {8, 40}})
    EXPECT_EQ(speculator.room_for(sequences, 40), room);
}

}  // namespace
}  // namespace anywarp::test::rig
