// Lists the `budget` best of a token's scores, in the order of their positions. Of equal scores the first wins.
//
// It is radix selection, in kRadixPasses + 1 launches over tokens x splits. Each of the first counts one byte of the
// scores that match the threshold so far. Every split keeps its own counts, so nothing needs clearing, and the last
// launch knows from them where each split's part of the list starts.
#include "kernels/shared/sparse.h"

namespace anywarp {

using sparse::kRadixBins;
using sparse::kRadixPasses;
using sparse::kSelectRun;
static_assert(kThreads == kRadixBins, "a thread for each bin");

struct Pair {
  int first;
  int second;
};

// The sums over the threads before this one. `all` gets those over the block.
AW_DEVICE Pair sums_before(Pair own, Pair& all) {
  constexpr int kSide = 16;
  AW_SHARED Pair of_thread[kSide][kSide + 1];
  AW_SHARED Pair of_line[kSide];
  const int line = thread_index() / kSide, at = thread_index() % kSide;
  of_thread[line][at] = own;
  barrier();
  Pair before = {0, 0};
  for (int i = 0; i < at; ++i)
    before = {before.first + of_thread[line][i].first, before.second + of_thread[line][i].second};
  if (at == kSide - 1) of_line[line] = {before.first + own.first, before.second + own.second};
  barrier();
  all = {0, 0};
  AW_UNROLL
  for (int i = 0; i < kSide; ++i) {
    if (i == line) before = {before.first + all.first, before.second + all.second};
    all = {all.first + of_line[i].first, all.second + of_line[i].second};
  }
  return before;
}

// What the passes so far have found.
struct Threshold {
  u32 bytes;   // its leading ones
  int wanted;  // of the scores that have those
  int above;   // in the splits before this one: the scores with larger leading bytes, and with equal ones
  int equal;
};

AW_DEVICE int* counts_of(const sparse::IndexArguments& args, int pass, int split) {
  return args.counts + ((i64(pass) * grid_x() + block_x()) * grid_y() + split) * kRadixBins;
}

AW_DEVICE Threshold find_threshold(const sparse::IndexArguments& args) {
  AW_SHARED Threshold found;
  Threshold known = {0, args.budget, 0, 0};
  const int bin = kRadixBins - 1 - thread_index();
  for (int pass = 0; pass < args.pass; ++pass) {
    Pair own = {0, 0}, all;  // in all splits, and in those before this one
    for (int split = 0; split < grid_y(); ++split) {
      const int count = counts_of(args, pass, split)[bin];
      own = {own.first + count, own.second + (split < block_y() ? count : 0)};
    }
    const Pair above = sums_before(own, all);
    if (above.first < known.wanted && known.wanted <= above.first + own.first)
      found = {known.bytes << 8 | u32(bin), known.wanted - above.first, known.above + above.second, own.second};
    barrier();
    known = found;
  }
  return known;
}

// Those from `end` on are never used.
AW_DEVICE void load_orders(u32 (&orders)[kSelectRun], const float* scores, int first, int end) {
  float values[kSelectRun] = {};
  if (first < end) load_run(values, scores + first);
  AW_UNROLL
  for (int i = 0; i < kSelectRun; ++i) orders[i] = sparse::score_order(values[i]);
}

AW_DEVICE void count_bytes(const sparse::IndexArguments& args, const float* scores, int start, int end, u32 bytes) {
  AW_SHARED u32 bins[kRadixBins];
  bins[thread_index()] = 0;
  barrier();
  const int shift = 8 * (kRadixPasses - 1 - args.pass);
  for (int first = start + thread_index() * kSelectRun; first < end; first += kThreads * kSelectRun) {
    u32 orders[kSelectRun];
    load_orders(orders, scores, first, end);
    AW_UNROLL
    for (int i = 0; i < kSelectRun; ++i) {
      if (first + i < end && orders[i] >> shift >> 8 == bytes) atomicAdd(&bins[orders[i] >> shift & 0xff], 1u);
    }
  }
  barrier();
  counts_of(args, args.pass, block_y())[thread_index()] = int(bins[thread_index()]);
}

AW_DEVICE void list_best(int* list, const float* scores, int start, int end, const Threshold& threshold) {
  Pair passed = {threshold.above, threshold.equal};
  for (int turn = start; turn < end; turn += kThreads * kSelectRun) {
    const int first = turn + thread_index() * kSelectRun;
    u32 orders[kSelectRun];
    load_orders(orders, scores, first, end);
    Pair own = {0, 0}, all;
    AW_UNROLL
    for (int i = 0; i < kSelectRun; ++i) {
      own.first += first + i < end && orders[i] > threshold.bytes ? 1 : 0;
      own.second += first + i < end && orders[i] == threshold.bytes ? 1 : 0;
    }
    const Pair before = sums_before(own, all);
    int above = passed.first + before.first, equal = passed.second + before.second;
    AW_UNROLL
    for (int i = 0; i < kSelectRun; ++i) {
      if (first + i >= end || orders[i] < threshold.bytes) continue;
      const bool is_above = orders[i] > threshold.bytes;
      if (is_above || equal < threshold.wanted) list[above + smaller(equal, threshold.wanted)] = first + i;
      above += is_above ? 1 : 0;
      equal += is_above ? 0 : 1;
    }
    passed = {passed.first + all.first, passed.second + all.second};
  }
}

AW_KERNEL sparse_select(const sparse::IndexArguments args) {
  begin_kernel();
  const int token = args.first_token + block_x();
  const int count = sparse::candidates_at(args, sparse::place_of_token(args.keys, token).position);
  if (count <= args.budget) return;
  const int share = divide_up(count, grid_y() * kSelectRun) * kSelectRun;
  const int start = block_y() * share, end = smaller(start + share, count);
  const float* scores = args.scores + i64(block_x()) * args.pitch;
  const Threshold threshold = find_threshold(args);
  if (args.pass < kRadixPasses) return count_bytes(args, scores, start, end, threshold.bytes);
  list_best(args.choice + i64(token) * args.budget, scores, start, end, threshold);
}

}  // namespace anywarp
