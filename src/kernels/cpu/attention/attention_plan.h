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
    int partial;  // where its first query's result waits to be merged, among partial_queries(). Or kUnsplit
  };

  // Takes room for any batch of these sizes.
  AttentionPlan(const Attention& attention, int threads, ScratchCutter& cutter);

  // Plans the next few sequences, and splits the keys of any block that would otherwise leave threads idle. False if
  // none was left. A single token is split as if it were alone, so its result is the same in any batch, bit for bit.
  bool next_wave();

  std::span<const Task> tasks() const { return {tasks_, task_count_}; }
  // The runs of tasks that share their queries.
  std::span<const std::span<const Task>> merges() const { return {merges_, merge_count_}; }
  int64_t partial_queries() const {
    return shares_ > 1 ? prompt_splits() * kBlockQueries + wave_tokens_ * token_splits() * group_ : 0;
  }
  int keys_seen(const Task& task, int query) const {
    return task.sequence->cached + (task.first_query + query) / group_ + 1;
  }
  int first_seen(const Task& task, int query) const {
    return window_ > 0 ? std::max(keys_seen(task, query) - window_, 0) : 0;
  }

 private:
  template <class Visit>
  void for_each_block(const SequenceSpan& sequence, const Visit& visit) const;
  int64_t keys_of(const SequenceSpan& sequence) const;
  void add_tasks(const Task& block, int64_t share);

  // The most tasks that are parts of a block: of all prompts together, and of each block of a single token. Only a
  // block with more keys than a share is split, so rounding up at most doubles the count.
  int64_t prompt_splits() const { return 2 * shares_; }
  int64_t token_splits() const { return ceil_div(shares_, token_blocks()); }
  int64_t token_blocks() const { return ceil_div(group_, kBlockQueries); }
  int64_t most_splits() const { return prompt_splits() + wave_tokens_ * token_blocks() * token_splits(); }

  std::span<const SequenceSpan> sequences_;  // that are not planned yet
  int group_;
  int window_;
  int64_t shares_;       // into which all the keys of a KV head are divided
  int64_t wave_tokens_;  // single tokens that are planned together
  Task* tasks_;
  std::span<const Task>* merges_;
  size_t task_count_ = 0;
  size_t merge_count_ = 0;
  int partial_count_ = 0;
};

}  // namespace anywarp::cpu
