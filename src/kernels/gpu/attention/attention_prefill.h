// Flash attention for prefill, over the paged cache. The grid is heads x blocks of queries x sequences. Values are
// fetched while the scores are computed, and the next keys while the values are summed.
// Constants: those of query_block.h, and kHeldQueries.
#include "kernels/gpu/attention/query_block.h"

namespace anywarp {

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

AW_KERNEL attention_prefill(const AttentionArguments args) {
  begin_kernel();
  Shared& shared = shared_memory<Shared, kSharedBytes>();
  const QueryBlock own(args);
  if (own.count <= 0) return;
  const int kv_head = own.head / kGroup;
  const Queries<> rotated(shared, own.rotated(args), own.count);
  KeyBlock block = own.keys_from(args, own.first_key());
  Fetch<> fetch;
  fetch.start(shared.keys[0], args, block, kv_head, kKeyPart);

  OnlineSoftmax<kQueryTiles, kSliceTiles> softmax;
  AW_NO_UNROLL
  for (int first_key = own.first_key(); first_key < own.end(); first_key += kKeys) {
    await_copies<0>();
    fetch.finish(shared.keys[0], args, kKeyPart);
    barrier();
    fetch.start(shared.values[0], args, block, kv_head, kValuePart);
    block = own.keys_from(args, first_key + kKeys);
    Tile scores[kQueryTiles][kKeyTiles] = {};
    rotated.score(scores, shared.keys[0]);

    await_copies<0>();
    fetch.finish(shared.values[0], args, kValuePart);
    barrier();
    if (block.count > 0) fetch.start(shared.keys[0], args, block, kv_head, kKeyPart);
    own.mask(scores, first_key);
    softmax.weigh(scores, args.scale);
    softmax.add_values(scores, shared.values[0] + slice_start());
  }
  own.store(args, softmax);
}

}  // namespace anywarp
