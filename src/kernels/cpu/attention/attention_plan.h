#pragma once

#include <algorithm>
#include <span>

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/scratch.h"

namespace anywarp::cpu {

// Cuts a batch's attention into tasks, the same for each KV head. A KV head's queries are numbered by token, and then
// by query head. So even one decoding token has several queries that share each load of a key.
class AttentionPlan {
 public:
  static constexpr int kBlockQueries = 4 * kMaxTileTokens;
  static constexpr int kUnsplit = -1;

  // A block of one sequence's queries against a range of its keys.
  struct Task {
    const SequenceSpan* sequence;
    int first_query;
    int queries;
    int first_key;  // starts a page
    int end_key;
    int partial;  // below most_partials(): where the result waits to be merged. Or kUnsplit
  };

  // Takes room for any batch of these sizes.
  AttentionPlan(const Attention& attention, int threads, ScratchCutter& cutter);

  // Splits the keys of any block that would otherwise leave threads idle.
  void make();

  std::span<const Task> tasks() const { return {tasks_, task_count_}; }
  // The runs of tasks that share their queries.
  std::span<const std::span<const Task>> merges() const { return {merges_, merge_count_}; }
  // Only a block with more keys than a share is split, so rounding up at most doubles the count.
  int64_t most_partials() const { return 2 * shares_; }
  int keys_seen(const Task& task, int query) const {
    return task.sequence->cached + (task.first_query + query) / group_ + 1;
  }
  int first_seen(const Task& task, int query) const {
    return window_ > 0 ? std::max(keys_seen(task, query) - window_, 0) : 0;
  }

 private:
  template <class Visit>
  void for_each_block(const Visit& visit) const;

  std::span<const SequenceSpan> sequences_;
  int group_;
  int window_;
  int64_t shares_;  // into which all the keys of a KV head are divided
  Task* tasks_;
  std::span<const Task>* merges_;
  size_t task_count_ = 0;
  size_t merge_count_ = 0;
};

}  // namespace anywarp::cpu
