// What both attention kernels share: walking the paged cache kKeys at a time, and a softmax that takes its scores in
// pieces. Constants: those of heads.h, and kKeys.
#pragma once

#include "kernels/gpu/heads.h"
#include "kernels/gpu/tile.h"

namespace anywarp {

constexpr int kDimTiles = kDim / kTile;
constexpr int kRowPitch = kPitch<Element, kDim>;

// The pages under the keys [first, first + kKeys) of one head, of which those before `end` exist.
struct KeyBlock {
  static constexpr int kPages = (kKeys + kPageTokens - 1) / kPageTokens;
  static_assert(kKeys % kPageTokens == 0 || kPageTokens % kKeys == 0, "a block of keys must not straddle pages");

  int pages[kPages];
  int first;
  int count;

  AW_DEVICE KeyBlock(const AttentionArguments& args, const SequenceSpan& sequence, int first_key, int end)
      : first(first_key), count(end - first_key) {
    const int last_page = (sequence.cached + sequence.token_count - 1) / kPageTokens;
    AW_UNROLL
    for (int i = 0; i < kPages; ++i) {
      pages[i] = args.page_table[sequence.first_page + smaller(first_key / kPageTokens + i, last_page)];
    }
  }

  // Starts one group of copies: the keys (part 0) or the values (part 1). Missing rows become zero, since a stale NaN
  // would survive a weight of zero.
  AW_DEVICE void fetch(Element* to, const AttentionArguments& args, int kv_head, int part) const {
    constexpr int kRows = kKeys < kPageTokens ? kKeys : kPageTokens;
    const int offset = part * kPageElements + (kKeys < kPageTokens ? first % kPageTokens * kDim : 0);
    AW_UNROLL
    for (int i = 0; i < kPages; ++i) {
      const Element* from = page_keys(args, pages[i], kv_head) + offset;
      copy_rows_async<kThreads, kRows, kDim>(
          to + i * kRows * kRowPitch, [&](int row, int col) { return from + col + row * kDim; },
          [&](int row, int) { return row < count - i * kRows; });
    }
    commit_copies();
  }
};

// The state of 16 M query rows.
template <int M>
struct OnlineSoftmax {
  Tile out[M][kDimTiles] = {};       // not yet divided by the total
  float peak[M][Unit::kRows];        // the largest score so far, times log2(e) and the scale
  float total[M][Unit::kRows] = {};  // this lane's share of the row's

  AW_DEVICE OnlineSoftmax() {
    // Finite, so that a row that has seen no key subtracts no infinities.
    AW_UNROLL
    for (int i = 0; i < M * Unit::kRows; ++i) peak[i / Unit::kRows][i % Unit::kRows] = -1e30f;
  }

  // Turns raw scores, -infinity where masked, into weights for the values, and rescales what was summed before.
  template <int N>
  AW_DEVICE void weigh(Tile (&scores)[M][N], float scale) {
    scale *= kLog2E;
    AW_UNROLL
    for (int m = 0; m < M; ++m) {
      float shrink[Unit::kRows];
      AW_UNROLL
      for (int slot = 0; slot < Unit::kRows; ++slot) {
        float largest = -infinity();
        AW_UNROLL
        for (int i = 0; i < N * kTileShare; ++i) {
          if (Unit::row_slot(i % kTileShare) == slot)
            largest = fmaxf(largest, scores[m][i / kTileShare].share[i % kTileShare]);
        }
        largest = fmaxf(peak[m][slot], row_reduce(largest, Max{}) * scale);
        shrink[slot] = exp2_fast(peak[m][slot] - largest);
        peak[m][slot] = largest;
        total[m][slot] *= shrink[slot];
      }
      AW_UNROLL
      for (int i = 0; i < kTileShare; ++i) {
        const int slot = Unit::row_slot(i);
        AW_UNROLL
        for (int n = 0; n < N; ++n) {
          scores[m][n].share[i] = exp2_fast(scores[m][n].share[i] * scale - peak[m][slot]);
          total[m][slot] += scores[m][n].share[i];
        }
        AW_UNROLL
        for (int n = 0; n < kDimTiles; ++n) out[m][n].share[i] *= shrink[slot];
      }
    }
  }

  // After the last weigh(): gives every lane its rows' whole totals.
  AW_DEVICE void sum_totals() {
    AW_UNROLL
    for (int m = 0; m < M; ++m) {
      AW_UNROLL
      for (float& sum : total[m]) sum = row_reduce(sum, Sum{});
    }
  }
};

}  // namespace anywarp
