// Flash attention for prefill on cards whose warps multiply in groups, as in FlashAttention-3.
//
// A group has 64 queries. In each turn it starts the scores of one block of keys, and then the sum over the values of
// the block before. It takes the softmax of those scores while that sum runs. Keys and values have two buffers each.
// Constants: those of query_block.h, for a 16-bit cache with heads of 64 or 128.
#include "kernels/gpu/attention/query_block.h"

namespace anywarp {

using Group = native::GroupUnit;
using QueryLayout = Group::Operand<kQueries, kDim>;
using KeyLayout = Group::Operand<kKeys, kDim>;  // and that of values
using Weights = Unit::Operand[kKeyTiles];
using Scores = Tile[1][kKeyTiles];
using Softmax = OnlineSoftmax<1, kDimTiles>;
static_assert(!kQuantized && kQueryTiles == 1 && kSlices == 1 && kKeys == Group::kCols && KeyLayout::kPanel == 64);

struct Shared {
  Element queries[kQueries * kDim];
  Element keys[2][kKeys * kDim];
  Element values[2][kKeys * kDim];
};

// Rows that are not read become zero, since a stale NaN would survive a weight of zero.
AW_DEVICE void fetch_part(Element* to, const AttentionArguments& args, const KeyBlock& block, int kv_head, int part) {
  AW_UNROLL
  for (int i = 0; i < kBlockPages; ++i) {
    const Element* from = Page(args, block.pages[i], kv_head).elements(part);
    for_own_vectors<kThreads, kPageRows, kDim, Element>([&](int, int row, int col) {
      const int place = KeyLayout::offset(row % 8, col) + (i * kPageRows + row / 8 * 8) * KeyLayout::kPanel;
      copy_async(to + place, from + row * kDim + col, block.reads(i, row));
    });
  }
}

// Returns when every thread's copies can be multiplied, and so when no group reads the other buffers any more.
AW_DEVICE void await_fetched() {
  commit_copies();
  await_copies<0>();
  Group::publish();
  barrier();
}

AW_DEVICE void start_scores(float (&sums)[kKeyTiles * kTileShare], const Element* queries, const Element* keys) {
  const unsigned long long a = QueryLayout::descriptor(queries, warp_index() / Group::kWarps * Group::kRows, 0);
  const unsigned long long b = KeyLayout::descriptor(keys, 0, 0);
  Group::multiply<false, false, /*kAdds=*/false>(Element{}, sums, a, b);
  AW_UNROLL
  for (int k = kTile; k < kDim; k += kTile)
    Group::multiply<false, false>(Element{}, sums, a + QueryLayout::unpermuted(0, k) / 8,
                                  b + KeyLayout::unpermuted(0, k) / 8);
  Group::commit();
}

AW_DEVICE void start_values(Softmax& softmax, const Weights& weights, const Element* values) {
  const unsigned long long b = KeyLayout::descriptor(values, 0, 0);
  AW_UNROLL
  for (int n = 0; n < kKeyTiles; ++n)
    Group::multiply_held<kDimTiles, true>(Element{}, softmax.out[0], weights[n],
                                          b + KeyLayout::unpermuted(n * kTile, 0) / 8);
  Group::commit();
}

template <int N>
AW_DEVICE void settle(Tile (&tiles)[1][N]) {
  AW_UNROLL
  for (int n = 0; n < N; ++n) Group::settle(tiles[0][n].share);
}

// Ends a turn: once the last sum over values is done, the scores become the weights of the next.
AW_DEVICE void make_weights(Weights& weights, const Scores& scores, Softmax& softmax) {
  Group::await<0>();
  settle(softmax.out);
  softmax.rescale();
  AW_UNROLL
  for (int n = 0; n < kKeyTiles; ++n) weights[n] = chained<Element, /*kFinite=*/true>(scores[0][n]);
  await_fetched();
  settle(softmax.out);
  Group::hold(weights);
}

// The turn of the keys from `key` on, which lie in buffer `turn`. `block` has their pages, and gets the next ones'.
// It starts by ending the last turn: in one basic block, the assembler would move that wait ahead of the softmax.
template <bool kFirst>
AW_DEVICE void take_turn(const AttentionArguments& args, const QueryBlock& own, Shared& shared, Softmax& softmax,
                         Scores& scores, KeyBlock& block, int key, int turn) {
  Weights weights;
  float sums[kKeyTiles * kTileShare];
  if constexpr (kFirst) {
    await_fetched();
    Group::begin();
  } else {
    make_weights(weights, scores, softmax);
  }
  start_scores(sums, shared.queries, shared.keys[turn]);
  if (!kFirst) start_values(softmax, weights, shared.values[turn ^ 1]);
  const KeyBlock next = own.keys_from(args, key + kKeys);
  fetch_part(shared.values[turn], args, block, own.head / kGroup, kValuePart);
  block = next;
  fetch_part(shared.keys[turn ^ 1], args, block, own.head / kGroup, kKeyPart);

  Group::await<kFirst ? 0 : 1>();
  Group::settle(sums);
  AW_UNROLL
  for (int i = 0; i < kKeyTiles * kTileShare; ++i) scores[0][i / kTileShare].share[i % kTileShare] = sums[i];
  own.mask(scores, key);
  softmax.weigh</*kRescales=*/false>(scores, args.scale);
  settle(scores);
}

AW_KERNEL attention_by_groups(const AttentionArguments args) {
  begin_kernel();
  char* const memory = shared_memory<char[sizeof(Shared) + Group::kAlignment], kSharedBytes>();
  Shared& shared = *reinterpret_cast<Shared*>(Group::aligned(memory));
  const QueryBlock own(args);
  if (own.count <= 0) return;
  for_own_vectors<kThreads, kQueries, kDim, Element>([&](int, int row, int col) {
    copy_async(shared.queries + QueryLayout::offset(row, col), own.rotated(args) + row * (kHeads * kDim) + col,
               row < own.count);
  });
  KeyBlock block = own.keys_from(args, own.first_key());
  fetch_part(shared.keys[0], args, block, own.head / kGroup, kKeyPart);

  Softmax softmax;
  Scores scores;
  int turn = 0;
  take_turn<true>(args, own, shared, softmax, scores, block, own.first_key(), turn);
  AW_NO_UNROLL
  for (int key = own.first_key() + kKeys; key < own.end(); key += kKeys)
    take_turn<false>(args, own, shared, softmax, scores, block, key, turn ^= 1);

  Weights weights;
  make_weights(weights, scores, softmax);
  start_values(softmax, weights, shared.values[turn]);
  Group::await<0>();
  settle(softmax.out);
  own.store(args, softmax);
}

}  // namespace anywarp
