// Flash attention for prefill, over the paged cache. The grid is heads x blocks of queries x sequences. Values are
// fetched while the scores are computed, and the next keys while the values are summed.
// Constants: those of key_block.h, kQueryTiles per warp, and kHeldQueries.
#include "kernels/gpu/attention/key_block.h"

namespace anywarp {

constexpr int kWarpQueries = kQueryTiles * kTile;
constexpr int kQueries = kTeams * kWarpQueries;
constexpr int kKeyTiles = kKeys / kTile;
// A lane's neighbouring columns lie in neighbouring tiles if those are spread, and otherwise in one tile.
constexpr int kLongestRun = kSpread == 1 ? Unit::kRun : kSpread == 2 ? 2 : 4;
constexpr int kRun = kHeadDim % kLongestRun == 0 ? kLongestRun : 1;
constexpr int kRunTiles = kSpread > 1 ? kRun : 1;

struct Shared {
  Element queries[kHeldQueries ? 1 : kQueries][kRowPitch];
  Element keys[kKeys][kRowPitch];
  Element values[kKeys][kRowPitch];
};

// A block's queries, in shared memory. `rotated` is the first, and they are kHeads * kDim apart.
template <bool kInRegisters = kHeldQueries>
struct Queries {
  const Element* own;

  AW_DEVICE Queries(Shared& shared, const Element* rotated, int count)
      : own(shared.queries[team_index() * kWarpQueries]) {
    copy_rows_async<kThreads, kQueries, kDim>(
        shared.queries[0], [&](int row, int col) { return rotated + col + row * (kHeads * kDim); },
        [&](int row, int) { return row < count; });
    if (kQuantized) commit_copies();  // otherwise they join the first keys' group
  }

  AW_DEVICE void score(Tile (&scores)[kQueryTiles][kKeyTiles], const Element* keys) const {
    multiply<kDim>(scores, own, keys);
  }
};

#if AW_USE_MATRIX && !defined(AW_NATIVE_OPERAND_LOADS)
// In registers, as operands. The rows past the last are read too, and their results are dropped.
template <>
struct Queries<true> {
  Unit::Operand own[kQueryTiles][kDimTiles];

  AW_DEVICE Queries(Shared&, const Element* rotated, int) {
    AW_UNROLL
    for (int i = 0; i < kQueryTiles * kDimTiles; ++i) {
      const int m = i / kDimTiles, k = i % kDimTiles, row = team_index() * kWarpQueries + m * kTile;
      own[m][k] = Operands::a(rotated + row * (kHeads * kDim) + k * kTile, kHeads * kDim);
    }
  }

  AW_DEVICE void score(Tile (&scores)[kQueryTiles][kKeyTiles], const Element* keys) const {
    AW_UNROLL
    for (int i = 0; i < kDimTiles * kKeyTiles; ++i) {
      const int k = i / kKeyTiles, n = i % kKeyTiles;
      const Unit::Operand right = Operands::b(keys + n * kTile * kRowPitch + k * kTile, kRowPitch);
      AW_UNROLL
      for (int m = 0; m < kQueryTiles; ++m) Unit::multiply(Element{}, scores[m][n].share, own[m][k], right);
    }
  }
};
#endif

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

AW_KERNEL attention_prefill(const AttentionArguments args) {
  begin_kernel();
  Shared& shared = shared_memory<Shared, kSharedBytes>();
  const SequenceSpan sequence = args.sequences[block_z()];
  const int head = block_x(), kv_head = head / kGroup;
  const int first_query = (grid_y() - 1 - block_y()) * kQueries;  // the longest blocks start first
  const int queries = smaller(kQueries, sequence.token_count - first_query);
  if (queries <= 0) return;
  const i64 first_row = i64(sequence.first_token + first_query) * kHeads + head;
  const int end = sequence.cached + first_query + queries;
  const int warp_query = team_index() * kWarpQueries;
  const int warp_position = sequence.cached + first_query + warp_query;

  const Queries<> rotated(shared, static_cast<const Element*>(args.queries) + first_row * kDim, queries);
  const int start = window_start(sequence.cached + first_query);
  KeyBlock block(args, sequence, start / kKeys * kKeys, start, end);
  Fetch<> fetch;
  fetch.start(shared.keys[0], args, block, kv_head, kKeyPart);

  OnlineSoftmax<kQueryTiles, kSliceTiles> softmax;
  AW_NO_UNROLL
  for (int first_key = start / kKeys * kKeys; first_key < end; first_key += kKeys) {
    await_copies<0>();
    fetch.finish(shared.keys[0], args, kKeyPart);
    barrier();
    fetch.start(shared.values[0], args, block, kv_head, kValuePart);
    block = KeyBlock(args, sequence, first_key + kKeys, start, end);
    Tile scores[kQueryTiles][kKeyTiles] = {};
    rotated.score(scores, shared.keys[0]);

    await_copies<0>();
    fetch.finish(shared.values[0], args, kValuePart);
    barrier();
    if (block.count > 0) fetch.start(shared.keys[0], args, block, kv_head, kKeyPart);
    if (first_key + kKeys - 1 > warp_position ||
        (kWindow > 0 && first_key < window_start(warp_position + kWarpQueries)))
      mask_unseen(scores, warp_position - first_key);
    softmax.weigh(scores, args.scale);
    softmax.add_values(scores, shared.values[0] + slice_start());
  }

  softmax.sum_totals();
  Element* out = static_cast<Element*>(args.out) + first_row * kHeadDim;
  AW_UNROLL
  for (int m = 0; m < kQueryTiles; ++m) {
    AW_UNROLL
    for (int i = 0; i < kTileShare; i += kRun / kRunTiles) {
      const int query = warp_query + m * kTile + Unit::row(i);
      float total = softmax.total[m][Unit::row_slot(i)];
      if constexpr (kSinks) total += sink_weight(args, head, softmax.peak[m][Unit::row_slot(i)]);
      const float factor = 1 / total;
      AW_UNROLL
      for (int n = 0; n < kSliceTiles; n += kRunTiles) {
        const int col = slice_start() + softmax.col(n, i);
        float run[kRun];
        AW_UNROLL
        for (int j = 0; j < kRun; ++j) run[j] = softmax.out[m][n + j % kRunTiles].share[i + j / kRunTiles] * factor;
        if (kGated && query < queries && col < kHeadDim) {
          float gates[kRun];
          load_run(gates, input_of(args, sequence.first_token + first_query + query, head) + kHeadDim + col);
          AW_UNROLL
          for (int j = 0; j < kRun; ++j) run[j] *= sigmoid(gates[j]);
        }
        if (query < queries && (kDim == kHeadDim || col < kHeadDim))
          store_run(out + query * (kHeads * kHeadDim) + col, run);
      }
    }
  }
}

}  // namespace anywarp
