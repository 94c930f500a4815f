#include <gtest/gtest.h>

#include "runtime/parallel/message.h"
#include "runtime/parallel/shard_planner.h"

namespace anywarp::test {
namespace {

TEST(RankMessage, CarriesTheShapeOfAStepAndNoToken) {
  const RankMessage sent{RankMessage::kStep,
                         true,
                         {{.tokens = {7}, .cached = 40, .pages = {3, 1, 0, 2}, .logit_rows = 1, .state = {4, 5}},
                          {.tokens = {8, 9}, .pages = {6, 6}, .drafts = 1, .draft_states = {9}, .previous_row = 3}}};
  const RankMessage got = RankMessage::decode(sent.encode());
  EXPECT_EQ(std::tuple(got.kind, got.replayed, got.items.size()), std::tuple(RankMessage::kStep, true, 2));
  EXPECT_EQ(std::tuple(got.items[0].cached, got.items[0].logit_rows, got.items[0].state.to), std::tuple(40, 1, 5));
  EXPECT_EQ(got.items[0].pages, sent.items[0].pages);
  EXPECT_EQ(std::tuple(got.items[1].drafts, got.items[1].state_at(1).to, got.items[1].previous_row),
            std::tuple(1, 9, 3));
  EXPECT_EQ(got.items[1].tokens, std::vector<int32_t>(2));
  EXPECT_EQ(RankMessage::decode(RankMessage{RankMessage::kShutdown}.encode()).kind, RankMessage::kShutdown);
}

// Whatever the order of the heads, the ranks' runs cover each row of the values once, and each has its own keys.
TEST(ShardPlanner, DealsEveryHeadOnce) {
  for (const bool tiled : {false, true}) {
    for (const int ranks : {2, 3, 5}) {
      const Axis axis = Axis::heads("heads", 3, 12, tiled);
      ShardPlanner planner;
      const Split whole = Sharding().split(axis);
      planner.observe({"model.layers.0.out", DType::kFloat32, {8, 48}}, 8, whole.per_head(4));
      planner.observe({"model.layers.0.down", DType::kFloat32, {8, 320}}, 8,
                      Sharding().split(Axis::width("MLP", 320)).per_group());
      std::vector<int> holders(12);
      for (int rank = 0; rank < ranks; ++rank) {
        const Split split = planner.plan(rank, ranks).split(axis);
        for (const auto [first, count] : split.per_head().runs(split.share)) {
          for (int64_t head = first; head < first + count; ++head) {
            ++holders[head];
            const int64_t group = (tiled ? head % 3 : head / 4) - split.share.groups.first;
            EXPECT_TRUE(group >= 0 && group < split.groups());
          }
        }
      }
      EXPECT_EQ(holders, std::vector(12, 1)) << ranks;
    }
  }
}

}  // namespace
}  // namespace anywarp::test
