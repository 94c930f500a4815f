// A task is one head of a run of queries. It packs the sequence's keys and values into panels, a block at a time and
// in the thread's own scratch, so both halves of attention are the ordinary tile product.
#include "kernels/cpu/attention/encoder_attention.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <numbers>

#include "kernels/cpu/primitives.h"
#include "kernels/cpu/scratch.h"

namespace anywarp::cpu {
namespace {

constexpr int kEncoderKeys = 8 * kStripRows;          // between two steps of the softmax
constexpr int kEncoderQueries = 43 * kMaxTileTokens;  // of a task. A text of 512 tokens is packed only once

// Queries [first, first + count) of the batch, in the sequence [first_key, end_key).
struct QueryRun {
  int first;
  int count;
  int first_key;
  int end_key;
};

// One thread's.
struct EncoderScratch {
  EncoderScratch(const EncoderAttention& attention, ScratchCutter cutter) {
    const int64_t dim = round_up(attention.head_dim, kStripRows);
    const auto operands = [&](int64_t count) { return reinterpret_cast<std::byte*>(cutter.take<float>(count)); };
    queries = operands(kEncoderQueries * dim);
    keys = operands(kEncoderKeys * dim);
    values = operands(kEncoderKeys * dim);
    weights = operands(int64_t{kMaxTileTokens} * kEncoderKeys);
    scores = cutter.take<float>(int64_t{kMaxTileTokens} * kEncoderKeys);
    sums = cutter.take<float>(kEncoderQueries * dim);
    states = cutter.take<SoftmaxState>(kEncoderQueries);
    bytes = cutter.used();
  }

  std::byte* queries;  // tiles
  std::byte* keys;     // panels of [16 keys, head]
  std::byte* values;   // panels of [16 elements of the head, kEncoderKeys]
  std::byte* weights;  // these two are of one tile
  float* scores;
  float* sums;  // tiles
  SoftmaxState* states;
  int64_t bytes;
};

class EncoderTask {
 public:
  EncoderTask(const Primitives& primitives, const EncoderAttention& attention, const EncoderScratch& scratch,
              const QueryRun& run, int head)
      : attention_(attention),
        primitives_(primitives),
        type_(of_type(primitives, of_type(primitives, attention.dtype).operand)),
        scratch_(scratch),
        run_(run),
        head_(head),
        dim_(attention.head_dim),
        padded_dim_(round_up(dim_, kStripRows)),
        operand_bytes_(size_of(type_.operand)),
        key_panel_bytes_(panel_bytes(type_.operand, padded_dim_)),
        value_panel_bytes_(panel_bytes(type_.operand, kEncoderKeys)) {}

  void run() const {
    for_each_tile([&](int first, int count) { begin_tile(first, count); });
    for (int first_key = run_.first_key; first_key < run_.end_key; first_key += kEncoderKeys) {
      const int keys = std::min(kEncoderKeys, run_.end_key - first_key);
      pack_keys(first_key, keys);
      pack_values(first_key, keys);
      for_each_tile([&](int first, int count) { attend(first, count, keys); });
    }
    for_each_tile([&](int first, int count) { end_tile(first, count); });
  }

 private:
  enum Part { kQuery, kKey, kValue };

  template <class Visit>
  void for_each_tile(const Visit& visit) const {
    for (int first = 0; first < run_.count; first += primitives_.tile_tokens)
      visit(first, std::min(primitives_.tile_tokens, run_.count - first));
  }

  std::byte* queries_from(int first) const { return scratch_.queries + first * padded_dim_ * operand_bytes_; }
  float* sums_from(int first) const { return scratch_.sums + first * padded_dim_; }

  // A token's head with its bias, and rotated. It lies in `room` or in the input.
  const float* load(float* room, int64_t token, Part part) const {
    const int64_t col = (int64_t{part} * attention_.heads + head_) * dim_;
    const float* x = attention_.qkv + token * 3 * attention_.heads * dim_ + col;
    if (attention_.bias != nullptr) {
      primitives_.add(room, x, attention_.bias + col, dim_);
      x = room;
    }
    if (attention_.angles == nullptr || part == kValue) return x;
    primitives_.rotate(room, x, attention_.angles + token * dim_, dim_);
    return room;
  }

  void begin_tile(int first, int count) const {
    for (int64_t i = 0; i < count; ++i) {
      float room[kMaxHeadDim];
      type_.store_operand(queries_from(first) + i * kLineBytes, count, load(room, run_.first + first + i, kQuery),
                          attention_.scale * std::numbers::log2e_v<float>, nullptr, dim_);
      scratch_.states[first + i] = {std::numeric_limits<float>::lowest(), 0};
    }
    std::fill_n(sums_from(first), count * padded_dim_, 0.0F);
  }

  // Stale bytes after the last key could be subnormal floats, which are slow to multiply.
  void pack_keys(int first_key, int keys) const {
    const int64_t whole_panels = keys / kPanelRows;
    std::memset(scratch_.keys + whole_panels * key_panel_bytes_, 0,
                (ceil_div(keys, kStripRows) * kStripPanels - whole_panels) * key_panel_bytes_);
    for (int key = 0; key < keys; ++key) {
      float room[kMaxHeadDim];
      alignas(kLineBytes) std::byte stored[kMaxHeadDim * sizeof(float)];
      type_.narrow(stored, load(room, first_key + key, kKey), dim_);
      store_panel_rows(scratch_.keys + key / kPanelRows * key_panel_bytes_, type_.operand, key % kPanelRows, 1, stored,
                       dim_);
    }
  }

  // Values are multiplied in pairs, so an odd last one gets a partner of zeros.
  void pack_values(int first_key, int keys) const {
    alignas(kLineBytes) std::byte stored[kMaxHeadDim * sizeof(float)] = {};
    for (int key = 0; key < round_up(keys, 2); ++key) {
      float room[kMaxHeadDim];
      if (key < keys) {
        type_.narrow(stored, load(room, first_key + key, kValue), dim_);
      } else {
        std::memset(stored, 0, sizeof stored);
      }
      for (int64_t panel = 0; panel < padded_dim_ / kPanelRows; ++panel)
        store_panel_column(scratch_.values + panel * value_panel_bytes_, type_.operand, key,
                           stored + panel * kPanelRows * operand_bytes_);
    }
  }

  void attend(int first, int count, int keys) const {
    const auto multiply = [&](float* sums, bool accumulate, const std::byte* x, const std::byte* strip,
                              int64_t panel_stride, int64_t cols) {
      type_.multiply[count - 1]({.sums = sums,
                                 .accumulate = accumulate,
                                 .x = x,
                                 .strip = strip,
                                 .panel_stride = panel_stride,
                                 .cols = cols,
                                 .ahead = strip});
    };
    const auto padded_keys = static_cast<int>(round_up(keys, kStripRows));
    for (int64_t key = 0; key < padded_keys; key += kStripRows)
      multiply(scratch_.scores + key * count, false, queries_from(first),
               scratch_.keys + key / kPanelRows * key_panel_bytes_, key_panel_bytes_, dim_);
    for (int64_t i = 0; i < count; ++i) {
      type_.softmax({.state = scratch_.states + first + i,
                     .scores = scratch_.scores + i * kLineFloats,
                     .weights = scratch_.weights + i * kLineBytes,
                     .sums = sums_from(first) + i * kLineFloats,
                     .tokens = count,
                     .keys = padded_keys,
                     .visible = keys,
                     .sum_lines = static_cast<int>(padded_dim_ / kLineFloats)});
    }
    for (int64_t col = 0; col < padded_dim_; col += kStripRows)
      multiply(sums_from(first) + col * count, true, scratch_.weights,
               scratch_.values + col / kPanelRows * value_panel_bytes_, value_panel_bytes_, round_up(keys, 2));
  }

  void end_tile(int first, int count) const {
    for (int64_t i = 0; i < count; ++i) {
      float sums[kMaxHeadDim];
      for (int64_t line = 0; line * kLineFloats < dim_; ++line)
        std::memcpy(sums + line * kLineFloats, sums_from(first) + (line * count + i) * kLineFloats, kLineBytes);
      primitives_.scale(attention_.out + ((run_.first + first + i) * attention_.heads + head_) * dim_, sums,
                        1 / scratch_.states[first + i].total, nullptr, dim_);
    }
  }

  const EncoderAttention& attention_;
  const Primitives& primitives_;
  const TypePrimitives& type_;  // of the operands
  const EncoderScratch& scratch_;
  QueryRun run_;
  int head_;
  int dim_;
  int64_t padded_dim_;
  int64_t operand_bytes_;
  int64_t key_panel_bytes_;
  int64_t value_panel_bytes_;
};

}  // namespace

int64_t scratch_bytes(const EncoderAttention& attention, int threads) {
  return threads * EncoderScratch(attention, ScratchCutter()).bytes + attention.tokens * int64_t{sizeof(QueryRun)};
}

void run(const Runner& runner, const EncoderAttention& attention) {
  const int64_t thread_bytes = EncoderScratch(attention, ScratchCutter()).bytes;
  auto* const runs = reinterpret_cast<QueryRun*>(runner.scratch + runner.pool.size() * thread_bytes);
  int64_t count = 0;
  for (size_t i = 0; i + 1 < attention.starts.size(); ++i) {
    const int end = attention.starts[i + 1];
    for (int first = attention.starts[i]; first < end; first += kEncoderQueries)
      runs[count++] = {first, std::min(kEncoderQueries, end - first), attention.starts[i], end};
  }
  // The longest tasks go first, so that the threads finish together.
  std::ranges::sort(runs, runs + count, std::greater(),
                    [](const QueryRun& run) { return int64_t{run.count} * (run.end_key - run.first_key); });
  runner.pool.run(count * attention.heads, [&](int64_t task, int thread) {
    const EncoderScratch scratch(attention, ScratchCutter(runner.scratch + thread * thread_bytes));
    EncoderTask(primitives_of(runner.isa), attention, scratch, runs[task / attention.heads],
                static_cast<int>(task % attention.heads))
        .run();
  });
}

}  // namespace anywarp::cpu
