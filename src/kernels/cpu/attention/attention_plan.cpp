#include "kernels/cpu/attention/attention_plan.h"

#include <algorithm>

namespace anywarp::cpu {
namespace {

constexpr int kLeastShareKeys = 2 * kPageTokens;
constexpr int64_t kTasksPerThread = 2;

}  // namespace

AttentionPlan::AttentionPlan(const Attention& attention, int threads, ScratchCutter& cutter)
    : sequences_(attention.sequences),
      group_(attention.heads / attention.kv_heads),
      window_(attention.window),
      shares_(threads == 1 ? 1 : ceil_div(threads * kTasksPerThread, attention.kv_heads)),
      tasks_(cutter.take<Task>(attention.tokens * ceil_div(group_, kBlockQueries) + most_partials())),
      merges_(cutter.take<std::span<const Task>>(most_partials())) {}

template <class Visit>
void AttentionPlan::for_each_block(const Visit& visit) const {
  for (const SequenceSpan& sequence : sequences_) {
    const int queries = sequence.token_count * group_;
    for (int first = 0; first < queries; first += kBlockQueries) {
      Task block{&sequence, first, std::min(kBlockQueries, queries - first), 0, 0, kUnsplit};
      block.first_key = first_seen(block, 0) / kPageTokens * kPageTokens;
      block.end_key = keys_seen(block, block.queries - 1);
      visit(block);
    }
  }
}

void AttentionPlan::make() {
  int64_t all_keys = 0;
  for_each_block([&](const Task& block) { all_keys += block.end_key - block.first_key; });
  const int64_t share = std::max<int64_t>(ceil_div(all_keys, shares_), kLeastShareKeys);
  int partials = 0;
  for_each_block([&](const Task& block) {
    const int64_t splits = ceil_div(block.end_key - block.first_key, share);
    const int64_t pages = ceil_div(block.end_key - block.first_key, kPageTokens);
    if (splits > 1) merges_[merge_count_++] = {tasks_ + task_count_, static_cast<size_t>(splits)};
    for (int64_t split = 0; split < splits; ++split) {
      Task& task = tasks_[task_count_++] = block;
      task.first_key += static_cast<int>(pages * split / splits * kPageTokens);
      task.end_key =
          std::min(block.end_key, block.first_key + static_cast<int>(pages * (split + 1) / splits * kPageTokens));
      if (splits > 1) task.partial = partials++;
    }
  });
}

}  // namespace anywarp::cpu
