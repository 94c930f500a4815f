// Three passes: write the new keys and values to the cache, attend, and merge the queries whose keys were split.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>

#include "kernels/cpu/attention/attention_plan.h"
#include "kernels/cpu/attention/paged_cache.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/primitives.h"
#include "kernels/cpu/scratch.h"
#include "kernels/shared/cache_codes.h"

namespace anywarp::cpu {
namespace {

constexpr int kBlockPages = 8;  // of keys, between steps of the softmax
constexpr int kBlockKeys = kBlockPages * kPageTokens;

using Task = AttentionPlan::Task;
constexpr int kBlockQueries = AttentionPlan::kBlockQueries;

struct alignas(kLineBytes) ThreadScratch {
  std::byte queries[kBlockQueries * kMaxLatentDim * sizeof(float)];
  float sums[kBlockQueries * kMaxLatentDim];
  float scores[kMaxTileTokens * kBlockKeys];
  std::byte weights[kMaxTileTokens * kBlockKeys * sizeof(float)];
  SoftmaxState states[kBlockQueries];
};

// The type that the matmuls read. Pages of an 8-bit cache are decoded to it first, a block at a time.
DType multiplied_dtype(const Attention& attention) {
  return attention.quantized() ? DType::kFloat32 : attention.cache_dtype;
}

int block_pages(const Attention& attention) {
  constexpr int64_t kDecodedBytes = 64 << 10;  // they stay in the L2 cache of any CPU
  if (!attention.quantized()) return kBlockPages;
  return static_cast<int>(
      std::clamp<int64_t>(kDecodedBytes / PageLayout(attention, sizeof(float)).bytes(), 1, kBlockPages));
}

// x: [dim] is a rotated head, whose first `turned` elements are the two halves of its rotary part. Each of the other
// pairs of neighbours is first split between the halves of the head, as on a GPU, so that both round the same values.
void hadamard_transform(float* x, int dim, int turned) {
  const int half = dim / 2;
  const int block = kv::hadamard_block(dim);
  const float factor = 1 / std::sqrt(static_cast<float>(2 * block));
  float halves[kWideHeadDim];
  for (int i = 0; i < half; ++i) {
    const float low = x[2 * i < turned ? i : 2 * i];
    const float high = x[2 * i < turned ? i + turned / 2 : 2 * i + 1];
    halves[i] = low + high;
    halves[half + i] = low - high;
  }
  for (int step = 1; step < block; step *= 2) {
    for (int first = 0; first < dim; first += 2 * step) {
      for (int i = first; i < first + step; ++i) {
        const float difference = halves[i] - halves[i + step];
        halves[i] += halves[i + step];
        halves[i + step] = difference;
      }
    }
  }
  for (int i = 0; i < dim; ++i) x[i] = halves[i] * factor;
}

struct Scratch {
  Scratch(const Attention& attention, int threads, ScratchCutter cutter) : plan(attention, threads, cutter) {
    const int64_t partial_queries = plan.partial_queries() * attention.kv_heads;
    of_thread = cutter.take<ThreadScratch>(threads);
    partial_states = cutter.take<SoftmaxState>(partial_queries);
    partial_outputs = cutter.take<float>(partial_queries * attention.value_dim);
    decoded_bytes = attention.quantized() ? block_pages(attention) * PageLayout(attention, sizeof(float)).bytes() : 0;
    decoded = cutter.take<std::byte>(threads * decoded_bytes);
    bytes = cutter.used();
  }

  AttentionPlan plan;
  ThreadScratch* of_thread;
  SoftmaxState* partial_states;  // for each task that is a part: [kv_heads][its queries]
  float* partial_outputs;        // the same, by [value_dim]
  std::byte* decoded;            // [threads][decoded_bytes]: a block of an 8-bit cache
  int64_t decoded_bytes;
  int64_t bytes;
};

class Attender {
 public:
  Attender(const Runner& runner, const Attention& attention)
      : attention_(attention),
        pool_(runner.pool),
        primitives_(primitives_of(runner.isa)),
        cached_(of_type(primitives_, multiplied_dtype(attention))),
        layout_(attention, size_of(multiplied_dtype(attention))),
        scratch_(attention, pool_.size(), ScratchCutter(runner.scratch)),
        group_(attention.heads / attention.kv_heads),
        padded_dim_(round_up(attention.head_dim, kStripRows)),
        operand_bytes_(size_of(cached_.operand)) {}

  void run() {
    pool_.run(attention_.kv_parts > 0 ? ceil_div(attention_.tokens, kPageTokens) : 0,
              [&](int64_t part, int /*thread*/) {
                write_cache(static_cast<int>(part * kPageTokens),
                            static_cast<int>(std::min((part + 1) * kPageTokens, attention_.tokens)));
              });
    while (scratch_.plan.next_wave()) run_wave();
  }

 private:
  void run_wave() const {
    const int kv_heads = attention_.kv_heads;
    // Backwards, since a prompt's last queries see the most keys and the short tasks should come last.
    const std::span<const Task> tasks = scratch_.plan.tasks();
    pool_.run(std::ssize(tasks) * kv_heads, [&](int64_t index, int thread) {
      attend(tasks[tasks.size() - 1 - index / kv_heads], static_cast<int>(index % kv_heads), thread);
    });
    pool_.run(std::ssize(scratch_.plan.merges()) * attention_.heads, [&](int64_t index, int /*thread*/) {
      const std::span<const Task> parts = scratch_.plan.merges()[index / attention_.heads];
      const auto head = static_cast<int>(index % attention_.heads);
      for (int query = head % group_; query < parts[0].queries; query += group_) merge(parts, head / group_, query);
    });
  }

  // `head` counts through the queries, keys and values of a token.
  const float* input(int64_t token, int head) const {
    const int gates = attention_.gated ? attention_.heads : 0;
    return attention_.qkv + (token * (attention_.heads + gates + attention_.kv_parts * attention_.kv_heads) + head +
                             std::min(head, gates)) *
                                attention_.head_dim;
  }

  int64_t token_of(const Task& task, int query) const {
    return task.sequence->first_token + (task.first_query + query) / group_;
  }
  int head_of(const Task& task, int kv_head, int query) const {
    return kv_head * group_ + (task.first_query + query) % group_;
  }
  float* output(const Task& task, int kv_head, int query) const {
    return attention_.out +
           (token_of(task, query) * attention_.heads + head_of(task, kv_head, query)) * attention_.value_dim;
  }
  int64_t partial_index(const Task& task, int kv_head, int query) const {
    return int64_t{task.partial} * attention_.kv_heads + int64_t{kv_head} * task.queries + query;
  }

  void normalise_and_rotate(float* out, int64_t token, int head, const float* gain) const {
    const int dim = attention_.head_dim;
    const float* x = input(token, head);
    if (attention_.angles == nullptr) return static_cast<void>(std::copy_n(x, dim, out));
    if (gain != nullptr) primitives_.scale(out, x, primitives_.inverse_rms(x, dim, attention_.eps), gain, dim);
    if (gain != nullptr) x = out;
    const int turned = attention_.rotary_dim;
    if (x != out) std::copy(x + turned, x + dim, out + turned);
    float halves[kWideHeadDim];  // queries and keys are reordered alike, which changes no score
    for (int i = 0; attention_.interleaved && i < turned; ++i) halves[i % 2 * (turned / 2) + i / 2] = x[i];
    primitives_.rotate(out, attention_.interleaved ? halves : x, attention_.angles + token * turned, turned);
    if (attention_.hadamard) hadamard_transform(out, dim, turned);
  }

  // It lies in `room` if it had to be normalised.
  const float* value_of(float* room, int64_t token, int kv_head) const {
    const float* const x = input(token, attention_.heads + (attention_.kv_parts - 1) * attention_.kv_heads + kv_head);
    if (!attention_.value_norms) return x;
    const int dim = attention_.value_dim;
    primitives_.scale(room, x, primitives_.inverse_rms(x, dim, attention_.eps), nullptr, dim);
    return room;
  }

  float query_factor(const Task& task, int query) const {
    if (attention_.query_span == 0) return 1;
    const int spans = (scratch_.plan.keys_seen(task, query) - 1) / attention_.query_span;
    return 1 + attention_.query_growth * std::log(static_cast<float>(1 + spans));
  }

  void store_result(const Task& task, int kv_head, int query, const float* sums, SoftmaxState state) const {
    float* const out = output(task, kv_head, query);
    if (attention_.sinks != nullptr)
      state.total +=
          std::exp2(attention_.sinks[head_of(task, kv_head, query)] * std::numbers::log2e_v<float> - state.peak);
    primitives_.scale(out, sums, 1 / state.total, nullptr, attention_.value_dim);
    if (!attention_.gated) return;
    const float* const gates = input(token_of(task, query), head_of(task, kv_head, query)) + attention_.head_dim;
    for (int i = 0; i < attention_.value_dim; ++i) out[i] /= 1 + std::exp(-gates[i]);
  }

  void write_cache(int first_token, int end_token) const {
    static constexpr float kZeros[kMaxLatentDim] = {};
    for (const SequenceSpan& sequence : attention_.sequences) {
      const int sequence_end = sequence.first_token + sequence.token_count;
      const bool has_draft = sequence_end < attention_.tokens && (&sequence + 1)->first_page == sequence.first_page;
      for (int token = std::max(first_token, sequence.first_token); token < std::min(end_token, sequence_end);
           ++token) {
        const int position = sequence.cached + token - sequence.first_token;
        for (int kv_head = 0; kv_head < attention_.kv_heads; ++kv_head) {
          const CachedHead cache(attention_, primitives_, sequence, kv_head);
          float key[kMaxLatentDim];
          normalise_and_rotate(key, token, attention_.heads + kv_head, attention_.k_gain);
          cache.store_key(position, key);
          float normalised[kWideHeadDim];
          cache.store_value(position, value_of(normalised, token, kv_head));
          // Values are multiplied in pairs of positions, and a weight of zero would not cancel a stale NaN.
          if (token + 1 == sequence_end && position % 2 == 0 && !has_draft) cache.store_value(position + 1, kZeros);
        }
      }
    }
  }

  // Queries [first, first + count) of a task, and their part of the thread's scratch.
  struct Tile {
    int first;
    int count;
    std::byte* queries;
    float* sums;
    SoftmaxState* states;
  };

  template <class Visit>
  void for_each_tile(const Task& task, ThreadScratch& scratch, const Visit& visit) const {
    for (int first = 0; first < task.queries; first += primitives_.tile_tokens)
      visit(Tile{first, std::min(primitives_.tile_tokens, task.queries - first),
                 scratch.queries + first * padded_dim_ * operand_bytes_, scratch.sums + first * padded_dim_,
                 scratch.states + first});
  }

  // The keys between two steps of the softmax.
  struct Block {
    int first_key;
    int end_key;
    const std::byte* pages[kBlockPages];
    const std::byte* next_pages[kBlockPages];  // of the next block, to prefetch
  };

  Block block_at(const Task& task, const CachedHead& cache, int first_key, int thread) const {
    const int pages = block_pages(attention_);
    const int last_page = (task.end_key - 1) / kPageTokens;
    Block block{.first_key = first_key, .end_key = std::min(first_key + pages * kPageTokens, task.end_key)};
    for (int i = 0, page = first_key / kPageTokens; i < pages && page <= last_page; ++i, ++page) {
      block.pages[i] = cache.page(page);
      block.next_pages[i] = cache.page(std::min(page + pages, last_page));
      if (!attention_.quantized()) continue;
      std::byte* const decoded = scratch_.decoded + thread * scratch_.decoded_bytes + i * layout_.bytes();
      cache.decode(page, reinterpret_cast<float*>(decoded));
      block.pages[i] = decoded;
    }
    return block;
  }

  void attend(const Task& task, int kv_head, int thread) const {
    ThreadScratch& scratch = scratch_.of_thread[thread];
    const CachedHead cache(attention_, primitives_, *task.sequence, kv_head);
    for_each_tile(task, scratch, [&](const Tile& tile) { begin_tile(task, kv_head, tile); });
    for (int key = task.first_key; key < task.end_key;) {
      const Block block = block_at(task, cache, key, thread);
      for_each_tile(task, scratch, [&](const Tile& tile) { attend_block(task, block, tile, scratch); });
      key = block.end_key;
    }
    for_each_tile(task, scratch, [&](const Tile& tile) { end_tile(task, kv_head, tile); });
  }

  void begin_tile(const Task& task, int kv_head, const Tile& tile) const {
    const float scale = attention_.scale * std::numbers::log2e_v<float>;
    for (int i = 0; i < tile.count; ++i) {
      float query[kMaxLatentDim];
      normalise_and_rotate(query, token_of(task, tile.first + i), head_of(task, kv_head, tile.first + i),
                           attention_.q_gain);
      cached_.store_operand(tile.queries + ptrdiff_t{i} * kLineBytes, tile.count, query,
                            scale * query_factor(task, tile.first + i), nullptr, attention_.head_dim);
      tile.states[i] = {std::numeric_limits<float>::lowest(), 0};
    }
    std::fill_n(tile.sums, tile.count * padded_dim_, 0.0F);
  }

  // The matmul with a page's keys prefetches its values, and the one with its values prefetches the next block's keys.
  void attend_block(const Task& task, const Block& block, const Tile& tile, ThreadScratch& scratch) const {
    const int first_key = block.first_key;
    const int keys = std::min(block.end_key, scratch_.plan.keys_seen(task, tile.first + tile.count - 1)) - first_key;
    if (keys <= 0) return;
    const auto multiply = cached_.multiply[tile.count - 1];
    const auto pages = static_cast<int>(ceil_div(keys, kPageTokens));
    const int64_t page_scores = int64_t{tile.count} * kPageTokens;
    const int64_t ahead_step = tile.first == 0 ? layout_.value_panel_bytes / (kPageTokens / 2) : 0;

    for (int page = 0; page < pages; ++page) {
      const std::byte* values = block.pages[page] + layout_.values_at();
      multiply({.sums = scratch.scores + page * page_scores,
                .accumulate = false,
                .x = tile.queries,
                .strip = block.pages[page],
                .panel_stride = layout_.key_panel_bytes,
                .cols = attention_.head_dim,
                .ahead = values,
                .ahead_stride = layout_.key_panel_bytes,
                .ahead_step = ahead_step});
    }
    for (int i = 0; i < tile.count; ++i) {
      const int before_window = std::min(scratch_.plan.first_seen(task, tile.first + i) - first_key, keys);
      for (int key = 0; key < before_window; ++key)
        scratch.scores[(key / kLineFloats * tile.count + i) * kLineFloats + key % kLineFloats] = -HUGE_VALF;
      cached_.softmax({.state = tile.states + i,
                       .scores = scratch.scores + ptrdiff_t{i} * kLineFloats,
                       .weights = scratch.weights + ptrdiff_t{i} * kLineBytes,
                       .sums = tile.sums + ptrdiff_t{i} * kLineFloats,
                       .tokens = tile.count,
                       .keys = pages * kPageTokens,
                       .visible = std::clamp(scratch_.plan.keys_seen(task, tile.first + i) - first_key, 0, keys),
                       .sum_lines = layout_.value_panels});
    }
    for (int page = 0; page < pages; ++page) {
      const int shrink = attention_.quantized() ? 2 : 1;  // a whole page of codes is half of its decoded values
      const std::byte* next_keys = block.next_pages[page];
      for (int64_t panel = 0; panel < layout_.value_panels; panel += kStripPanels) {
        const int64_t offset = panel * layout_.value_panel_bytes;
        const int64_t stride = panel + 1 < layout_.value_panels ? layout_.value_panel_bytes : 0;  // an odd one twice
        multiply({.sums = tile.sums + panel * tile.count * kPanelRows,
                  .accumulate = true,
                  .x = scratch.weights + page * page_scores * operand_bytes_,
                  .strip = block.pages[page] + layout_.values_at() + offset,
                  .panel_stride = stride,
                  .cols = round_up(std::min(kPageTokens, keys - page * kPageTokens), 2),
                  .ahead = next_keys + offset / shrink,
                  .ahead_stride = stride / shrink,
                  .ahead_step = ahead_step / shrink});
      }
    }
  }

  void end_tile(const Task& task, int kv_head, const Tile& tile) const {
    const int dim = attention_.value_dim;
    for (int64_t i = 0; i < tile.count; ++i) {
      const int query = tile.first + static_cast<int>(i);
      float sums[kMaxLatentDim];
      for (int64_t line = 0; line * kLineFloats < dim; ++line)
        std::memcpy(sums + line * kLineFloats, tile.sums + (line * tile.count + i) * kLineFloats, kLineBytes);
      if (task.partial == AttentionPlan::kUnsplit) {
        store_result(task, kv_head, query, sums, tile.states[i]);
      } else {
        const int64_t index = partial_index(task, kv_head, query);
        scratch_.partial_states[index] = tile.states[i];
        std::copy_n(sums, dim, scratch_.partial_outputs + index * dim);
      }
    }
  }

  void merge(std::span<const Task> tasks, int kv_head, int query) const {
    const int dim = attention_.value_dim;
    float peak = std::numeric_limits<float>::lowest();
    for (const Task& task : tasks)
      peak = std::max(peak, scratch_.partial_states[partial_index(task, kv_head, query)].peak);

    float total = 0;
    float sums[kMaxLatentDim];
    std::fill_n(sums, dim, 0.0F);
    for (const Task& task : tasks) {
      const int64_t index = partial_index(task, kv_head, query);
      const float weight = std::exp2(scratch_.partial_states[index].peak - peak);
      total += weight * scratch_.partial_states[index].total;
      for (int i = 0; i < dim; ++i) sums[i] += weight * scratch_.partial_outputs[index * dim + i];
    }
    store_result(tasks[0], kv_head, query, sums, {peak, total});
  }

  const Attention& attention_;
  ThreadPool& pool_;
  const Primitives& primitives_;
  const TypePrimitives& cached_;
  PageLayout layout_;  // of the pages that the matmuls read
  Scratch scratch_;
  int group_;  // query heads for each KV head
  int64_t padded_dim_;
  int64_t operand_bytes_;
};

}  // namespace

int64_t scratch_bytes(const Attention& attention, int threads) {
  return Scratch(attention, threads, ScratchCutter()).bytes;
}

void run(const Runner& runner, const Attention& attention) { Attender(runner, attention).run(); }

}  // namespace anywarp::cpu
