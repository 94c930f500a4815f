#pragma once

#include "kernels/cpu/gemm/strips.h"

namespace anywarp::ops {

// The order of the parts of some equal jobs, in which each of a team's threads starts on a run of its own. The leading
// jobs are cut into bands, one for each thread, which its run begins with. So a thread knows what to prefetch before
// it knows the other jobs. Those are cut into long streams.
struct TaskOrder {
  struct Task {
    int64_t job;
    int64_t part;
    int64_t end;  // up to this part, the tasks that follow are the same job's
  };

  // Where a thread's run starts. That of `threads` is the end of all.
  int64_t start(int64_t thread) const { return leading * (parts * thread / threads) + rest_before(thread); }

  Task operator[](int64_t index) const {
    int64_t thread = index * threads / (jobs * parts);
    while (start(thread) > index) --thread;
    while (start(thread + 1) <= index) ++thread;
    const cpu::Range band = cpu::part_of(parts, threads, thread);
    const int64_t within = index - start(thread);
    if (within < leading * band.size()) return {within / band.size(), band.begin + within % band.size(), band.end};
    const int64_t rest = rest_before(thread) + within - leading * band.size();
    return {leading + rest / parts, rest % parts, parts};
  }

  int64_t rest_before(int64_t thread) const { return (jobs - leading) * parts * thread / threads; }

  int64_t jobs;
  int64_t leading;
  int64_t parts;  // of each job
  int64_t threads;
};

}  // namespace anywarp::ops
