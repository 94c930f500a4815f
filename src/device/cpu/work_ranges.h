#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <span>

namespace anywarp {

// Deals out numbered tasks so that each thread gets long runs of consecutive ones, and yet all end together: a thread
// works through a range of its own, and then takes the back half of the longest that is left.
class WorkRanges {
 public:
  struct alignas(8) Range {
    uint32_t next;
    uint32_t end;
  };
  struct alignas(64) Slot {
    Range range;
  };

  // A slot for each thread. Threads whose numbers are equal modulo `teams` help each other first.
  WorkRanges(std::span<Slot> slots, int teams) : slots_(slots), teams_(teams) {}

  int64_t members_of(int64_t team) const { return (std::ssize(slots_) - team + teams_ - 1) / teams_; }

  // Team i starts with the tasks [i * per_team, (i + 1) * per_team). Of those, a member's start at
  // start(member, members), which is per_team after the last member.
  template <class Start>
  void deal(int64_t per_team, const Start& start) {
    for (int thread = 0; thread < std::ssize(slots_); ++thread) {
      const int team = thread % teams_;
      const auto at = [&](int64_t member) {
        return static_cast<uint32_t>(team * per_team + start(member, members_of(team)));
      };
      slots_[thread].range = {at(thread / teams_), at(thread / teams_ + 1)};
    }
  }

  // Nothing once every task has gone to some thread.
  std::optional<int64_t> take(int thread);
  // Only from the thread's own range.
  std::optional<int64_t> take_own(int thread);

  // After take(): also takes up to `most` of the tasks that follow that one, and returns how many. It leaves the
  // larger half of them.
  int64_t extend(int thread, int64_t most);

 private:
  std::atomic_ref<Range> range_of(int thread) const { return std::atomic_ref(slots_[thread].range); }
  int longest(int first, int step) const;

  std::span<Slot> slots_;
  int teams_;
};

}  // namespace anywarp
