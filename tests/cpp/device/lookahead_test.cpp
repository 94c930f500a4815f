#include "device/cpu/lookahead.h"

#include <gtest/gtest.h>

#include <vector>

namespace anywarp {
namespace {

class Lookaheads : public testing::Test {
 protected:
  static constexpr int64_t kRunBytes = 64 << 10;

  const std::byte* start_of(int64_t run) const { return memory_.data() + run * kRunBytes; }

  Lookahead list_of(std::initializer_list<int> runs) const {
    Lookahead list;
    for (const int run : runs) list.add({start_of(run), 0, kRunBytes});
    return list;
  }

  static void fetch_up_to(Lookahead& list, int64_t position) {
    while (list.position() < position) ASSERT_TRUE(list.fetch_some());
  }

 private:
  std::vector<std::byte> memory_ = std::vector<std::byte>(8 * kRunBytes);
};

TEST_F(Lookaheads, SkipOnlyWhatTheGuessHasFetchedOfTheirStart) {
  Lookahead guess = list_of({3, 7, 1, 2});
  fetch_up_to(guess, 2 * kRunBytes + 1024);
  const auto skipped = [&](Lookahead list) {
    list.skip_fetched(guess);
    return list.position();
  };
  EXPECT_EQ(skipped(list_of({3, 1, 2})), kRunBytes + 1024);
  EXPECT_EQ(skipped(list_of({7, 3})), 2 * kRunBytes);
  EXPECT_EQ(skipped(list_of({3, 0, 7})), kRunBytes);
  EXPECT_EQ(skipped(list_of({2, 3})), 0);
}

TEST_F(Lookaheads, StayAheadOfTheReaderAndAreBusyNearlyToTheEnd) {
  for (const int64_t fetched : {int64_t{0}, kRunBytes, 2 * kRunBytes}) {
    Lookahead list = list_of({5, 0, 2});
    fetch_up_to(list, fetched);
    int64_t read = 0;
    for (const int run : {5, 0, 2}) {
      ASSERT_TRUE(list.start_at(start_of(run)));
      for (const int64_t end = read + kRunBytes; read < end; read += 256) {
        ASSERT_GE(list.position(), read + 256);
        ASSERT_TRUE(list.position() < list.bytes() || read > 2.5 * kRunBytes) << fetched;
        list.keep_pace(256);
      }
    }
    EXPECT_FALSE(list.fetch_some());
  }
}

TEST_F(Lookaheads, PassOverStolenRunsAndKnowNoOthers) {
  Lookahead list = list_of({5, 0, 2});
  EXPECT_FALSE(list.start_at(start_of(1)));
  EXPECT_EQ(list.position(), 0);
  EXPECT_TRUE(list.start_at(start_of(2) + 64));
  EXPECT_GT(list.position(), 2 * kRunBytes + 64);
}

TEST_F(Lookaheads, IgnoreRunsOnceTheyAreFull) {
  Lookahead list;
  for (int run = 0; run < 1000; ++run) list.add({start_of(0), 0, 64});
  EXPECT_LT(list.bytes(), 1000 * 64);
  fetch_up_to(list, list.bytes());
  EXPECT_FALSE(list.fetch_some());
}

}  // namespace
}  // namespace anywarp
