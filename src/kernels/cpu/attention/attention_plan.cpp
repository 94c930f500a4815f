#include "kernels/cpu/attention/attention_plan.h"

#include <algorithm>

namespace anywarp::cpu {
namespace {

constexpr int kLeastShareKeys = 2 * kPageTokens;
constexpr int64_t kTasksPerThread = 2;
constexpr int64_t kWaveTokens = 16;  // bounds the scratch of partial results

}  // namespace

AttentionPlan::AttentionPlan(const Attention& attention, int threads, ScratchCutter& cutter)
    : sequences_(attention.sequences),
      group_(attention.heads / attention.kv_heads),
      window_(attention.window),
      shares_(threads == 1 ? 1 : ceil_div(threads * kTasksPerThread, attention.kv_heads)),
      wave_tokens_(shares_ > 1 ? std::min(attention.tokens, kWaveTokens) : attention.tokens),
      tasks_(cutter.take<Task>(attention.tokens * token_blocks() + most_splits())),
      merges_(cutter.take<std::span<const Task>>(most_splits())) {}

template <class Visit>
void AttentionPlan::for_each_block(const SequenceSpan& sequence, const Visit& visit) const {
  const int queries = sequence.token_count * group_;
  for (int first = 0; first < queries; first += kBlockQueries) {
    Task block{&sequence, first, std::min(kBlockQueries, queries - first), 0, 0, kUnsplit};
    block.first_key = first_seen(block, 0) / kPageTokens * kPageTokens;
    block.end_key = keys_seen(block, block.queries - 1);
    visit(block);
  }
}

int64_t AttentionPlan::keys_of(const SequenceSpan& sequence) const {
  int64_t keys = 0;
  for_each_block(sequence, [&](const Task& block) { keys += block.end_key - block.first_key; });
  return keys;
}

void AttentionPlan::add_tasks(const Task& block, int64_t share) {
  const int64_t splits = ceil_div(block.end_key - block.first_key, share);
  const int64_t pages = ceil_div(block.end_key - block.first_key, kPageTokens);
  if (splits > 1) merges_[merge_count_++] = {tasks_ + task_count_, static_cast<size_t>(splits)};
  for (int64_t split = 0; split < splits; ++split) {
    Task& task = tasks_[task_count_++] = block;
    task.first_key += static_cast<int>(pages * split / splits * kPageTokens);
    task.end_key =
        std::min(block.end_key, block.first_key + static_cast<int>(pages * (split + 1) / splits * kPageTokens));
    if (splits == 1) continue;
    task.partial = partial_count_;
    partial_count_ += block.queries;
  }
}

bool AttentionPlan::next_wave() {
  size_t count = 0;
  int64_t prompt_keys = 0;
  for (int64_t singles = 0; count < sequences_.size(); ++count) {
    const SequenceSpan& sequence = sequences_[count];
    if (sequence.token_count == 1 && ++singles > wave_tokens_) break;
    if (sequence.token_count > 1) prompt_keys += keys_of(sequence);
  }
  task_count_ = merge_count_ = 0;
  partial_count_ = 0;
  for (const SequenceSpan& sequence : sequences_.first(count)) {
    const int64_t keys = sequence.token_count == 1 ? keys_of(sequence) : prompt_keys;
    const int64_t share = std::max<int64_t>(ceil_div(keys, shares_), kLeastShareKeys);
    for_each_block(sequence, [&](const Task& block) { add_tasks(block, share); });
  }
  sequences_ = sequences_.subspan(count);
  return count > 0;
}

}  // namespace anywarp::cpu
