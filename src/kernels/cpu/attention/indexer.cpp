// Two passes: score every candidate of each token, and list the best.
#include <array>

#include "kernels/cpu/attention/gathered_rows.h"
#include "kernels/cpu/attention/sparse_attention.h"

namespace anywarp::cpu {
namespace {

constexpr int kScoredTokens = 8;  // by one task. Those of one sequence share each gathered key
constexpr int kScoredSplits = 64;

int64_t depth_of(const Indexing& indexing) { return round_up(indexing.dim, kColumnAlignment); }

// The queries of its tokens, a strip of keys, and the products of one tile.
int64_t floats_of_a_thread(const Indexing& indexing) {
  return (int64_t{kScoredTokens} * indexing.heads + kStripRows) * depth_of(indexing) + kMaxTileTokens * kStripRows;
}

// The `budget` best, in the order of their positions. Of equal scores the first wins. It is radix selection.
void list_best_scores(int* list, std::span<const float> scores, int budget) {
  unsigned threshold = 0;
  int wanted = budget;  // of the scores that match the threshold so far
  for (int shift = 8 * (sparse::kRadixPasses - 1); shift >= 0; shift -= 8) {
    std::array<int, sparse::kRadixBins> bins{};
    for (const float score : scores) {
      if (const unsigned bytes = sparse::score_order(score) >> shift; bytes >> 8 == threshold) ++bins[bytes & 0xff];
    }
    unsigned bin = sparse::kRadixBins - 1;
    for (; bins[bin] < wanted; --bin) wanted -= bins[bin];
    threshold = threshold << 8 | bin;
  }
  for (int i = 0; i < std::ssize(scores); ++i) {
    const unsigned order = sparse::score_order(scores[i]);
    if (order < threshold || (order == threshold && wanted == 0)) continue;
    wanted -= order == threshold ? 1 : 0;
    *list++ = i;
  }
}

class Indexer {
 public:
  Indexer(const Runner& runner, const Indexing& indexing)
      : runner_(runner),
        indexing_(indexing),
        arguments_(indexing.arguments),
        primitives_(primitives_of(runner.isa)),
        reader_(primitives_, arguments_.keys, indexing.cache_dtype),
        depth_(depth_of(indexing)) {}

  void run() const {
    const int64_t groups = ceil_div(indexing_.tokens, kScoredTokens);
    const auto splits = static_cast<int>(std::min<int64_t>(ceil_div(runner_.pool.size(), groups), kScoredSplits));
    runner_.pool.run(groups * splits, [&](int64_t task, int thread) {
      float* const scratch = reinterpret_cast<float*>(runner_.scratch) + thread * floats_of_a_thread(indexing_);
      int first = static_cast<int>(task / splits) * kScoredTokens;
      const int last = std::min(first + kScoredTokens, indexing_.tokens);
      for (int end = first; first < last; first = end) {
        while (end < last && place(end).first_page == place(first).first_page) ++end;
        score(first, end, static_cast<int>(task % splits), splits, scratch);
      }
    });
    runner_.pool.run(indexing_.tokens, [&](int64_t row, int /*thread*/) {
      const int count = candidates(static_cast<int>(row));
      if (count > arguments_.budget)
        list_best_scores(arguments_.choice + (arguments_.first_token + row) * arguments_.budget,
                         std::span(arguments_.scores + row * arguments_.pitch, count), arguments_.budget);
    });
  }

 private:
  sparse::TokenPlace place(int row) const {
    return sparse::place_of_token(arguments_.keys, arguments_.first_token + row);
  }
  int candidates(int row) const { return sparse::candidates_at(arguments_, place(row).position); }

  // Of the tokens [first, end), which are of one sequence. The earlier ones get some scores that they will not read.
  void score(int first, int end, int split, int splits, float* scratch) const {
    const int count = candidates(end - 1);
    if (count <= arguments_.budget) return;
    const int64_t token_floats = indexing_.heads * depth_;
    float* const strip = scratch + kScoredTokens * token_floats;
    for (int row = first; row < end; ++row) {
      for (int head = 0; head < indexing_.heads; ++head)
        store_in_tiles(primitives_, scratch + (row - first) * token_floats, depth_, head, indexing_.heads,
                       static_cast<const float*>(arguments_.queries.data) +
                           arguments_.queries.start(arguments_.first_token + row, head),
                       indexing_.dim, 1);
    }
    const int first_page = place(first).first_page;
    for (int key = split * kStripRows; key < count; key += splits * kStripRows) {
      for (int i = 0; i < kStripRows; ++i) {
        float elements[kTeamFloats];
        reader_.read(elements, sparse::place_of_row(arguments_.keys, first_page, std::min(key + i, count - 1)), 0,
                     static_cast<int>(depth_));
        store_in_strip(strip, depth_, i, elements);
      }
      for (int row = first; row < end; ++row)
        std::copy_n(score_strip(row, scratch + (row - first) * token_floats, strip).data(),
                    std::min(kStripRows, count - key), arguments_.scores + int64_t{row} * arguments_.pitch + key);
    }
  }

  std::array<float, kStripRows> score_strip(int row, const float* queries, float* strip) const {
    float* const products = strip + kStripRows * depth_;
    const int64_t weights_at = (arguments_.first_token + row) * arguments_.weights_stride;
    std::array<float, kStripRows> sums{};
    for_tiles_of_heads(primitives_, indexing_.heads, [&](int first, int heads) {
      multiply_strip(primitives_, products, false, queries + first * depth_, heads, strip, depth_, depth_ * kPanelRows);
      for (int64_t line = 0; line < int64_t{kStripPanels} * heads; ++line) {
        const float weight = arguments_.weights != nullptr ? arguments_.weights[weights_at + first + line % heads] : 1;
        float* __restrict const to = &sums[line / heads * kLineFloats];
        const float* __restrict const from = products + line * kLineFloats;
        for (int i = 0; i < kLineFloats; ++i) to[i] += weight * (from[i] > 0 ? from[i] : 0);
      }
    });
    return sums;
  }

  const Runner& runner_;
  const Indexing& indexing_;
  const sparse::IndexArguments& arguments_;
  const Primitives& primitives_;
  RowReader reader_;
  int64_t depth_;
};

}  // namespace

int64_t scratch_bytes(const Indexing& indexing, int threads) {
  return threads * floats_of_a_thread(indexing) * size_of(DType::kFloat32);
}

void run(const Runner& runner, const Indexing& indexing) { Indexer(runner, indexing).run(); }

}  // namespace anywarp::cpu
