// Drafts from the context, and the choice of how many drafts a step gets, on a stand-in device with known step times.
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
