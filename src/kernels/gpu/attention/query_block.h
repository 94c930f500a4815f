// The queries that one block of a prefill has. The grid is heads x blocks of queries x sequences.
// Constants: those of key_block.h, and kQueryTiles per warp.
#pragma once

#include "kernels/gpu/attention/key_block.h"

namespace anywarp {

constexpr int kWarpQueries = kQueryTiles * kTile;
constexpr int kQueries = kTeams * kWarpQueries;
constexpr int kKeyTiles = kKeys / kTile;
// A lane's neighbouring columns lie in neighbouring tiles if those are spread, and otherwise in one tile.
constexpr int kLongestRun = kSpread == 1 ? Unit::kRun : kSpread == 2 ? 2 : 4;
constexpr int kRun = kHeadDim % kLongestRun == 0 ? kLongestRun : 1;
constexpr int kRunTiles = kSpread > 1 ? kRun : 1;

// Applies the causal mask and the window. `lead` is the first query's position minus the first key's.
AW_DEVICE void mask_unseen(Tile (&scores)[kQueryTiles][kKeyTiles], int lead) {
  AW_UNROLL
  for (int m = 0; m < kQueryTiles; ++m) {
    AW_UNROLL
    for (int n = 0; n < kKeyTiles; ++n) {
      AW_UNROLL
      for (int i = 0; i < kTileShare; ++i) {
        const int ahead = (n - m) * kTile + Unit::col(i) - Unit::row(i);
        if (ahead > lead || (kWindow > 0 && ahead <= lead - kWindow)) scores[m][n].share[i] = -infinity();
      }
    }
  }
}

struct QueryBlock {
  SequenceSpan sequence;
  int head = block_x();
  int first_query = (grid_y() - 1 - block_y()) * kQueries;  // the longest blocks start first
  int count;                                                // may be 0 or less

  AW_DEVICE explicit QueryBlock(const AttentionArguments& args)
      : sequence(args.sequences[block_z()]), count(smaller(kQueries, sequence.token_count - first_query)) {}

  AW_DEVICE i64 first_row() const { return i64(sequence.first_token + first_query) * kHeads + head; }
  static AW_DEVICE int warp_query() { return team_index() * kWarpQueries; }

  // The first query. They are kHeads * kDim apart.
  AW_DEVICE const Element* rotated(const AttentionArguments& args) const {
    return static_cast<const Element*>(args.queries) + first_row() * kDim;
  }

  // It sees the positions [start, end), in blocks of kKeys from first_key() on.
  AW_DEVICE int start() const { return window_start(sequence.cached + first_query); }
  AW_DEVICE int end() const { return sequence.cached + first_query + count; }
  AW_DEVICE int first_key() const { return start() / kKeys * kKeys; }
  AW_DEVICE KeyBlock keys_from(const AttentionArguments& args, int key) const {
    return KeyBlock(args, sequence, key, start(), end());
  }

  AW_DEVICE void mask(Tile (&scores)[kQueryTiles][kKeyTiles], int key) const {
    const int position = sequence.cached + first_query + warp_query();
    if (key + kKeys - 1 > position || (kWindow > 0 && key < window_start(position + kWarpQueries)))
      mask_unseen(scores, position - key);
  }

  AW_DEVICE void store(const AttentionArguments& args, OnlineSoftmax<kQueryTiles, kSliceTiles>& softmax) const {
    softmax.sum_totals();
    Element* out = static_cast<Element*>(args.out) + first_row() * kHeadDim;
    AW_UNROLL
    for (int m = 0; m < kQueryTiles; ++m) {
      AW_UNROLL
      for (int i = 0; i < kTileShare; i += kRun / kRunTiles) {
        const int query = warp_query() + m * kTile + Unit::row(i);
        float total = softmax.total[m][Unit::row_slot(i)];
        if constexpr (kSinks) total += sink_weight(args, head, softmax.peak[m][Unit::row_slot(i)]);
        const float factor = 1 / total;
        AW_UNROLL
        for (int n = 0; n < kSliceTiles; n += kRunTiles) {
          const int col = slice_start() + softmax.col(n, i);
          float run[kRun];
          AW_UNROLL
          for (int j = 0; j < kRun; ++j) run[j] = softmax.out[m][n + j % kRunTiles].share[i + j / kRunTiles] * factor;
          if (kGated && query < count && col < kHeadDim) {
            float gates[kRun];
            load_run(gates, input_of(args, sequence.first_token + first_query + query, head) + kHeadDim + col);
            AW_UNROLL
            for (int j = 0; j < kRun; ++j) run[j] *= sigmoid(gates[j]);
          }
          if (query < count && (kDim == kHeadDim || col < kHeadDim))
            store_run(out + query * (kHeads * kHeadDim) + col, run);
        }
      }
    }
  }
};

}  // namespace anywarp
