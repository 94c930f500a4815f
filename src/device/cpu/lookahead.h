#pragma once

#include <cstddef>
#include <cstdint>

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
  int64_t position() const { return starts_[run_] + offset_; }  // of the first byte that is not fetched yet

  // Passes over the start of this list, as far as `other` has fetched it.
  void skip_fetched(const Lookahead& other);

  // Little enough that a waiting thread soon notices its work. False if nothing was left.
  bool fetch_some();

  // The thread is about to read from `first` on. False if that is not in the list.
  bool start_at(const std::byte* first);

  // From a kernel's loop, for each `bytes` that it reads. Inlined, since kernels are built for other instruction sets.
  [[gnu::always_inline]] void keep_pace(int64_t bytes) {
    credit_ += bytes * pace_;
    if (credit_ < bytes * kFullPace) return;
    credit_ -= bytes * kFullPace;
    fetch(bytes);
  }

 private:
  static constexpr int kMostRuns = 32;
  static constexpr int64_t kFullPace = 256;

  [[gnu::always_inline]] void fetch(int64_t bytes) {
    constexpr int64_t kLine = 64;
    const std::byte* const first = next_;
    const std::byte* const second = first + stride_;
#pragma GCC unroll 8
    for (int64_t at = 0; at < bytes; at += kLine) {
      __builtin_prefetch(first + at, 0, 2);
      __builtin_prefetch(second + at, 0, 2);
    }
    next_ = first + bytes;
    offset_ += bytes;
    if (offset_ >= stop_) pass_stop();
  }

  int find(const std::byte* first) const;
  void move_to(int64_t position);
  void pass_stop();

  int count_ = 0;
  int run_ = 0;
  int64_t offset_ = 0;               // in that run
  const std::byte* next_ = nullptr;  // at that offset
  int64_t stride_ = 0;
  int64_t stop_ = 0;  // the offset at which a page or the run ends
  int64_t pace_ = 0;  // bytes to fetch for each kFullPace that are read
  int64_t credit_ = 0;
  int64_t starts_[kMostRuns + 1] = {};
  Run runs_[kMostRuns] = {};
};

}  // namespace anywarp
