// A task is some heads of one token that share their keys, against a part of its list of keys.
#include "kernels/cpu/attention/sparse_attention.h"

#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>

#include "kernels/cpu/attention/gathered_rows.h"
#include "kernels/cpu/scratch.h"

namespace anywarp::cpu {
namespace {

constexpr int kTaskHeads = 6 * kMaxTileTokens;  // that share each gathered row
constexpr int kMostListSplits = 32;             // of a single token's list
constexpr int kMergedTokens = 8;                // single tokens whose parts wait together to be merged

struct SparseScratch {
  SparseScratch(const SparseAttention& attention, int threads, ScratchCutter cutter)
      : group(attention.heads / attention.kv_heads),
        group_tasks(static_cast<int>(ceil_div(group, kTaskHeads))),
        task_heads(static_cast<int>(ceil_div(group, group_tasks))),
        splits(std::clamp(threads / (attention.kv_heads * group_tasks), 1, kMostListSplits)),
        depth(round_up(attention.dim + attention.extra_dim, kColumnAlignment)),
        width(round_up(attention.dim, kStripRows)),
        thread_floats((task_heads + kStripRows) * (depth + width) + 2 * kMaxTileTokens * kStripRows) {
    floats = cutter.take<float>(threads * thread_floats);
    const int64_t parts = splits > 1 ? int64_t{kMergedTokens} * attention.heads * splits : 0;
    part_states = cutter.take<SoftmaxState>(parts);
    part_sums = cutter.take<float>(parts * width);
    bytes = cutter.used();
  }

  int group;  // heads for each key head
  int group_tasks;
  int task_heads;
  int splits;
  int64_t depth;  // of a key with its extra part, padded
  int64_t width;  // of a value, padded
  int64_t thread_floats;
  float* floats = nullptr;
  SoftmaxState* part_states = nullptr;  // [kMergedTokens, heads, splits]
  float* part_sums = nullptr;
  int64_t bytes = 0;
};

class SparseAttender {
 public:
  SparseAttender(const Runner& runner, const SparseAttention& attention)
      : attention_(attention),
        arguments_(attention.arguments),
        pool_(runner.pool),
        primitives_(primitives_of(runner.isa)),
        reader_(primitives_, arguments_.recent, attention.cache_dtype),
        scratch_(attention, pool_.size(), ScratchCutter(runner.scratch)) {}

  void run() const {
    const int split_tokens = scratch_.splits > 1 ? attention_.decoding : 0;
    for (int first = 0; first < split_tokens; first += kMergedTokens) {
      const int count = std::min(kMergedTokens, split_tokens - first);
      attend_all(first, count, scratch_.splits);
      pool_.run(int64_t{count} * attention_.heads, [&](int64_t index, int /*thread*/) {
        merge(first + static_cast<int>(index / attention_.heads), static_cast<int>(index % attention_.heads));
      });
    }
    attend_all(split_tokens, arguments_.tokens - split_tokens, 1);
  }

 private:
  struct Task {
    int token;
    int kv_head;
    int first_head;
    int heads;
    int split;
    int splits;
    float* queries;  // tiles: [heads, depth]
    float* sums;     // tiles: [heads, width]
    float* keys;     // one strip
    float* values;   // panels of [16 elements, kStripRows keys]
    float* scores;   // of one tile, and then its weights
    SoftmaxState states[kTaskHeads];
  };

  void attend_all(int first_token, int tokens, int splits) const {
    const int token_tasks = attention_.kv_heads * scratch_.group_tasks * splits;
    pool_.run(int64_t{tokens} * token_tasks, [&](int64_t index, int thread) {
      const int part = static_cast<int>(index % token_tasks) / splits;
      const int member = part % scratch_.group_tasks * scratch_.task_heads;
      Task task{.token = first_token + tokens - 1 - static_cast<int>(index / token_tasks),  // the longest lists first
                .kv_head = part / scratch_.group_tasks,
                .first_head = part / scratch_.group_tasks * scratch_.group + member,
                .heads = std::min(scratch_.task_heads, scratch_.group - member),
                .split = static_cast<int>(index % splits),
                .splits = splits,
                .queries = scratch_.floats + thread * scratch_.thread_floats};
      task.sums = task.queries + scratch_.task_heads * scratch_.depth;
      task.keys = task.sums + scratch_.task_heads * scratch_.width;
      task.values = task.keys + kStripRows * scratch_.depth;
      task.scores = task.values + kStripRows * scratch_.width;
      attend(task);
    });
  }

  void attend(Task& task) const {
    begin(task);
    const sparse::KeyList keys = sparse::keys_of_token(arguments_, attention_.pattern, task.token);
    for (int first = task.split * kStripRows; first < keys.seen.count; first += task.splits * kStripRows) {
      const int count = std::min(kStripRows, keys.seen.count - first);
      // Keys past the end repeat the last one, so that a weight of zero never meets a stale NaN.
      for (int row = 0; row < kStripRows; ++row)
        gather(task, row, keys.place(arguments_, attention_.pattern, first + std::min(row, count - 1)));
      for_tiles_of_heads(primitives_, task.heads, [&](int head, int heads) { attend_strip(task, head, heads, count); });
    }
    for_tiles_of_heads(primitives_, task.heads, [&](int head, int heads) { end_tile(task, head, heads); });
  }

  void begin(Task& task) const {
    for (int i = 0; i < task.heads; ++i) {
      float query[kTeamFloats];
      const auto part = [&](const sparse::HeadsView& view) {
        return static_cast<const float*>(view.data) + view.start(task.token, task.first_head + i);
      };
      std::copy_n(part(arguments_.queries), attention_.dim, query);
      std::copy_n(part(arguments_.extra_queries), attention_.extra_dim, query + attention_.dim);
      store_in_tiles(primitives_, task.queries, scratch_.depth, i, task.heads, query,
                     attention_.dim + attention_.extra_dim, arguments_.scale * std::numbers::log2e_v<float>);
      task.states[i] = {std::numeric_limits<float>::lowest(), 0};
    }
    std::fill_n(task.sums, task.heads * scratch_.width, 0.0F);
  }

  void gather(const Task& task, int row, const sparse::RowPlace& place) const {
    const int column = task.kv_head * attention_.head_row;
    const int key_dim = attention_.dim + attention_.extra_dim;
    float elements[kTeamFloats];
    reader_.read(elements, place, column + attention_.value_at, static_cast<int>(scratch_.width));
    for (int64_t line = 0; line < scratch_.width / kLineFloats; ++line)
      std::memcpy(task.values + (line * kStripRows + row) * kLineFloats, elements + line * kLineFloats, kLineBytes);
    if (attention_.value_at > 0) reader_.read(elements, place, column, attention_.dim);
    reader_.read(elements + attention_.dim, place, column + attention_.extra_at, attention_.extra_dim);
    std::fill(elements + key_dim, elements + scratch_.depth, 0.0F);
    store_in_strip(task.keys, scratch_.depth, row, elements);
  }

  void attend_strip(Task& task, int head, int heads, int keys) const {
    float* const sums = task.sums + head * scratch_.width;
    float* const weights = task.scores + ptrdiff_t{kMaxTileTokens} * kStripRows;
    multiply_strip(primitives_, task.scores, false, task.queries + head * scratch_.depth, heads, task.keys,
                   scratch_.depth, scratch_.depth * kPanelRows);
    for (int64_t i = 0; i < heads; ++i)
      of_type(primitives_, DType::kFloat32)
          .softmax({.state = &task.states[head + i],
                    .scores = task.scores + i * kLineFloats,
                    .weights = reinterpret_cast<std::byte*>(weights + i * kLineFloats),
                    .sums = sums + i * kLineFloats,
                    .tokens = heads,
                    .keys = kStripRows,
                    .visible = keys,
                    .sum_lines = static_cast<int>(scratch_.width / kLineFloats)});
    for (int64_t col = 0; col < scratch_.width; col += kStripRows)
      multiply_strip(primitives_, sums + col * heads, true, weights, heads, task.values + col * kStripRows, kStripRows,
                     kStripRows * kPanelRows);
  }

  int64_t first_part(int token, int head) const {
    return (int64_t{token % kMergedTokens} * attention_.heads + head) * scratch_.splits;
  }

  void end_tile(const Task& task, int first, int heads) const {
    for (int i = 0; i < heads; ++i) {
      const int head = task.first_head + first + i;
      const int64_t part = first_part(task.token, head) + task.split;
      float own[kTeamFloats];
      float* const sums = task.splits > 1 ? scratch_.part_sums + part * scratch_.width : own;
      for (int64_t line = 0; line < scratch_.width / kLineFloats; ++line)
        std::memcpy(sums + line * kLineFloats, task.sums + first * scratch_.width + (line * heads + i) * kLineFloats,
                    kLineBytes);
      if (task.splits > 1) {
        scratch_.part_states[part] = task.states[first + i];
      } else {
        store_result(task.token, head, sums, task.states[first + i]);
      }
    }
  }

  void merge(int token, int head) const {
    const int64_t first = first_part(token, head);
    const std::span<const SoftmaxState> parts(scratch_.part_states + first, scratch_.splits);
    SoftmaxState whole{std::ranges::max(parts, {}, &SoftmaxState::peak).peak, 0};
    float sums[kTeamFloats] = {};
    for (int64_t split = 0; split < scratch_.splits; ++split) {
      const float weight = std::exp2(parts[split].peak - whole.peak);
      whole.total += weight * parts[split].total;
      float* const part = scratch_.part_sums + (first + split) * scratch_.width;
      primitives_.scale(part, part, weight, nullptr, attention_.dim);
      primitives_.add(sums, sums, part, attention_.dim);
    }
    store_result(token, head, sums, whole);
  }

  // A sink is one more score, with no value.
  void store_result(int token, int head, const float* sums, SoftmaxState state) const {
    if (arguments_.sinks != nullptr)
      state.total += std::exp2(arguments_.sinks[head] * std::numbers::log2e_v<float> - state.peak);
    primitives_.scale(static_cast<float*>(arguments_.out.data) + arguments_.out.start(token, head), sums,
                      1 / state.total, nullptr, attention_.dim);
  }

  const SparseAttention& attention_;
  const sparse::AttendArguments& arguments_;
  ThreadPool& pool_;
  const Primitives& primitives_;
  RowReader reader_;
  SparseScratch scratch_;
};

}  // namespace

int64_t scratch_bytes(const SparseAttention& attention, int threads) {
  return SparseScratch(attention, threads, ScratchCutter()).bytes;
}

void run(const Runner& runner, const SparseAttention& attention) { SparseAttender(runner, attention).run(); }

}  // namespace anywarp::cpu
