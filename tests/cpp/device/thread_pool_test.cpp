#include "device/cpu/thread_pool.h"

#include <gtest/gtest.h>

#include <latch>

#include "core/error.h"
#include "device/cpu/work_ranges.h"

namespace anywarp {
namespace {

TEST(WorkRanges, EachTaskIsTakenOnceWhicheverThreadsTurnUp) {
  ThreadPool pool(5);
  std::vector<WorkRanges::Slot> slots(pool.size());
  for (int round = 0; round < 1000; ++round) {
    const int teams = 1 + round % 3;
    WorkRanges ranges(slots, teams);
    ranges.deal(round % 41, [&](int64_t member, int64_t members) { return round % 41 * member / members; });
    std::vector<int> runs(static_cast<size_t>(teams) * (round % 41));
    pool.run(1 + round % 5, [&](int64_t /*index*/, int thread) {
      while (const auto task = ranges.take(thread)) {
        for (int64_t more = ranges.extend(thread, round % 4); more >= 0; --more) ++runs.at(*task + more);
      }
    });
    ASSERT_EQ(runs, std::vector<int>(runs.size(), 1));
  }
}

TEST(WorkRanges, AThreadTakesItsOwnThenHalfOfItsTeamMatesThenOthers) {
  std::vector<WorkRanges::Slot> slots(3);
  WorkRanges ranges(slots, 2);
  ranges.deal(6, [](int64_t member, int64_t members) { return 6 * member / members; });
  std::vector<int64_t> taken;
  while (const auto task = ranges.take(0)) taken.push_back(*task);
  EXPECT_EQ(taken, (std::vector<int64_t>{0, 1, 2, 4, 5, 3, 9, 10, 11, 7, 8, 6}));
}

TEST(ThreadPool, RunsEachIndexOnceInJobAfterJob) {
  for (const int threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    ASSERT_EQ(pool.size(), threads);
    for (int job = 0; job < 2000; ++job) {
      std::vector<int> runs(job % 23);
      pool.run(std::ssize(runs), [&](int64_t index, int /*thread*/) { ++runs[index]; });
      ASSERT_EQ(runs, std::vector<int>(job % 23, 1));
    }
  }
}

// Each task waits for all the others, so the job ends only if every thread takes one.
TEST(ThreadPool, WakesEveryWorkerAndNumbersThemApart) {
  ThreadPool pool(4);
  for (int job = 0; job < 3; ++job) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));  // lets the workers fall asleep
    std::latch everyone(4);
    std::vector<int> tasks_of_thread(4);
    pool.run(4, [&](int64_t /*index*/, int thread) {
      ++tasks_of_thread.at(thread);
      everyone.arrive_and_wait();
    });
    EXPECT_EQ(tasks_of_thread, std::vector<int>(4, 1));
  }
}

TEST(ThreadPool, RethrowsAFailureAndCarriesOn) {
  for (const int threads : {1, 3}) {
    ThreadPool pool(threads);
    EXPECT_THROW(pool.run(50, [](int64_t index, int /*thread*/) { require(index % 7 != 3, "Task {} fails.", index); }),
                 Error);
    std::atomic<int64_t> sum = 0;
    pool.run(10, [&](int64_t index, int /*thread*/) { sum += index; });
    EXPECT_EQ(sum, 45);
  }
}

}  // namespace
}  // namespace anywarp
