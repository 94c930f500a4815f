#include <gmock/gmock.h>

#include <future>

#include "device/ranks/link.h"
#include "runtime/parallel/stage_cuts.h"
#include "support/values.h"

namespace anywarp::test {
namespace {

using Counts = std::vector<int>;

StageCuts cut_equal_layers(int layers, const std::vector<StageRoom>& rooms, const StageLoad& ends = {}) {
  return cut_stages(std::vector(layers, StageLoad{.bytes = 10, .work = 1}), ends, rooms);
}

TEST(StageCuts, GiveEachStageWorkByItsSpeed) {
  EXPECT_EQ(cut_equal_layers(12, {{1e3}, {1e3}, {1e3}}).counts, (Counts{4, 4, 4}));
  EXPECT_EQ(cut_equal_layers(12, {{1e3, 3}, {1e3, 1}}).counts, (Counts{9, 3}));
  EXPECT_EQ(cut_equal_layers(12, {{1e3, 1}, {1e3, 1e9}}).counts, (Counts{1, 11}));
  EXPECT_EQ(cut_equal_layers(5, {{1e3}, {1e3}}, {.work = 0.1}).counts, (Counts{2, 3}));
}

TEST(StageCuts, PutRoomBeforeSpeed) {
  const StageCuts cuts = cut_equal_layers(12, {{75, 1e9}, {1e3, 1}}, {.bytes = 20});
  EXPECT_EQ(std::pair(cuts.counts, cuts.fits), std::pair(Counts{5, 7}, true));
}

TEST(StageCuts, SpreadWhatFitsNowhereByRoom) {
  const StageCuts cuts = cut_equal_layers(12, {{60}, {20}});
  EXPECT_EQ(std::pair(cuts.counts, cuts.fits), std::pair(Counts{9, 3}, false));
  EXPECT_EQ(cut_equal_layers(4, {{0}, {0}}).counts, (Counts{2, 2}));
}

TEST(StageCuts, KeepLayersTogetherThatMayNotBeParted) {
  std::vector layers(6, StageLoad{.bytes = 1, .work = 1, .may_start = false});
  layers[5].may_start = true;
  EXPECT_EQ(cut_stages(layers, {}, std::vector<StageRoom>(2, {1e3})).counts, (Counts{5, 1}));
  EXPECT_EQ(cut_stages(layers, {}, std::vector<StageRoom>(3, {1e3})).counts, Counts{});
}

class RingOfTwo : public testing::Test {
 protected:
  RingOfTwo() {
    auto other = std::async(std::launch::async, [this] { return peers_[1]->ring(1); });
    first_ = peers_[0]->ring(1);
    second_ = other.get();
  }

  ScopedVariable timeout_{"ANYWARP_RANK_TIMEOUT", "1"};
  std::vector<std::unique_ptr<Peers>> peers_ = thread_peers(2);
  std::unique_ptr<Link> first_;
  std::unique_ptr<Link> second_;
};

TEST_F(RingOfTwo, WaitsBeyondTheTimeoutForARankThatLives) {
  EXPECT_FALSE(second_->receive(1.2));
  first_->send({{7}});
  first_->close();
  EXPECT_EQ(second_->receive(0).value().words, std::vector{7});
  EXPECT_TRUE(second_->receive(0).value().words.empty());
}

TEST_F(RingOfTwo, FailsAllRanksWhenACardStalls) {
  first_->vouch(false);
  EXPECT_THAT([this] { second_->receive(1000); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("Rank 1 waited 1 s for rank 0")));
  EXPECT_THROW(first_->receive(0), Error);
}

}  // namespace
}  // namespace anywarp::test
