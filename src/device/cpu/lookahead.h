#pragma once

#include <cstddef>
#include <cstdint>

#include "device/cpu/trial.h"

namespace anywarp {

// The weights that one thread will read, in order, and how far it has prefetched them. A core has only a few reads in
// flight, so time in which it asks for none is lost for good. With this list it goes on asking at the end of a matrix,
// while it waits, and while it multiplies what it has already fetched. A prefetch never faults, so the memory may have
// been freed.
class Lookahead {
 public:
  // Two streams that are read side by side. Positions and sizes count the bytes of one.
  struct Run {
    const std::byte* first;
    int64_t stride;  // to the second stream
    int64_t bytes;
  };

  // What the calling thread prefetches while it waits for work.
  static Lookahead& while_idle();

  void clear();
  void add(const Run& run);  // a full list ignores it
  int64_t bytes() const { return starts_[count_]; }

  // Passes over the start of this list, as far as `other` has fetched it.
  void skip_fetched(const Lookahead& other);

  // Little enough that a waiting thread soon notices its work. False if nothing was left.
  bool fetch_some();

  // The thread is about to read from `first` on. False if that is not in the list.
  bool start_at(const std::byte* first);

  // From a kernel's loop, for each `bytes` that it reads. Inlined, since kernels are built for other instruction sets.
  [[gnu::always_inline]] void keep_pace(int64_t bytes) {
    for (credit_ += bytes * pace_; credit_ >= kLine * kFullPace && run_ < count_; credit_ -= kLine * kFullPace)
      fetch_line();
  }

  int64_t position() const { return starts_[run_] + offset_; }

 private:
  static constexpr int kMostRuns = 32;
  static constexpr int64_t kLine = 64;
  static constexpr int64_t kFullPace = 256;

  [[gnu::always_inline]] void fetch_line() {
    const Run& run = runs_[run_];
    int64_t at = offset_;
    if (const int ways = trial::knobs[trial::kWays]; ways > 0) {
      const int64_t mask = (4096 << ways) - 1;
      const int64_t i = (at & mask) >> 6;
      if ((at | mask) < run.bytes) at = (at & ~mask) + ((i & ((1 << ways) - 1)) << 12) + (i >> ways << 6);
    }
    const int hint = trial::knobs[trial::kHint];
    if (hint == 0 || (hint == 2 && (at & 64) == 0)) {
      __builtin_prefetch(run.first + at, 0, 2);
      __builtin_prefetch(run.first + run.stride + at, 0, 2);
    } else if (hint == 1) {
      __builtin_prefetch(run.first + at, 0, 3);
      __builtin_prefetch(run.first + run.stride + at, 0, 3);
    }
    if (offset_ += kLine; offset_ < run.bytes) return;
    offset_ = 0;
    ++run_;
  }

  int find(const std::byte* first) const;
  void move_to(int64_t position);

  int count_ = 0;
  int run_ = 0;  // with `offset_`, the first line that is not fetched yet
  int64_t offset_ = 0;
  int64_t pace_ = 0;  // bytes to fetch for each kFullPace that are read
  int64_t credit_ = 0;
  int64_t starts_[kMostRuns + 1] = {};
  Run runs_[kMostRuns] = {};
};

}  // namespace anywarp
