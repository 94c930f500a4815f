// Flash attention for prefill on cards that have bulk copies and whose warps multiply in groups, as in
// FlashAttention-3.
//
// One warp copies keys and values. Two groups have 64 queries each. In each turn a group starts the scores of one block
// of keys, and then the sum over the values of the block before. It takes the softmax of those scores while that sum
// runs, and then the other group's products do.
// Constants: those of query_block.h, for a 16-bit cache whose kDim is whole panels; and kStages.
#include "kernels/gpu/attention/query_block.h"
#include "kernels/gpu/ring.h"

namespace anywarp {

using QueryLayout = Group::Operand<kQueries, kDim>;
using KeyLayout = Group::Operand<kKeys, kDim>;  // and that of values
using Weights = Unit::Operand[kKeyTiles];
using Scores = Tile[1][kKeyTiles];
using Softmax = OnlineSoftmax<1, kDimTiles>;
constexpr int kPanel = KeyLayout::kPanel;
constexpr int kPanels = kDim / kPanel;
constexpr int kQueryWarps = kQueries / kTile;
constexpr int kCopyRegisters = kDim > 192 ? 24 : 40;
static_assert(!kQuantized && kSlices == 1 && kQueryWarps == 2 * Group::kWarps && 2 * kPanel == Bulk::kPanelBytes);

struct Shared {
  Element queries[kQueries * kDim];
  Element blocks[2][kStages][kKeys * kDim];  // of keys, and of values
  RingBarriers<kStages> rings[2];
  Bulk::Barrier has_queries;
};

using Cursor = RingCursor<kStages>;

// A stale NaN among the values would survive a weight of zero, so the rows of a page that are not read become zeros.
AW_DEVICE void copy_some_rows(Element* to, const Element* from, int rows) {
  constexpr int kRowVectors = kDim / 8;
  AW_NO_UNROLL
  for (int i = lane(); i < kPageTokens * kRowVectors; i += kWarpSize) {
    const int row = i / kRowVectors, col = i % kRowVectors * 8;
    store_vector(to + KeyLayout::offset(row, col), load_or_zero(from + row * kDim + col, row < rows));
  }
  Bulk::publish();
}

AW_DEVICE void copy_block(Shared& shared, Cursor& cursor, const GroupAttentionArguments& args, const KeyBlock& block,
                          int kv_head, int part) {
  cursor.await_emptied();
  Element* const to = shared.blocks[part][cursor.stage];
  const int partial =
      part == kValuePart && block.count < kKeys && block.count % kPageTokens != 0 ? block.count / kPageTokens : -1;
  if (partial >= 0) {
    int page = 0;
    AW_UNROLL
    for (int i = 0; i < kBlockPages; ++i) page = i == partial ? block.pages[i] : page;
    copy_some_rows(to + partial * kPageTokens * kPanel, Page(args.attention, page, kv_head).elements(part),
                   block.count % kPageTokens);
  }
  if (Bulk::leads()) {
    Bulk::arrive_expecting(cursor.filling(), (kBlockPages - (partial >= 0 ? 1 : 0)) * kPartBytes);
    AW_UNROLL
    for (int i = 0; i < kBlockPages * kPanels; ++i) {
      const int page = i / kPanels, panel = i % kPanels;
      const bool is_read =
          page * kPageTokens < block.count && (kWindow == 0 || (page + 1) * kPageTokens > block.skipped);
      if (page != partial)  // what lies outside the tensor is zeros
        Bulk::copy(to + KeyLayout::unpermuted(page * kPageTokens, panel * kPanel), args.cache,
                   {panel * Bulk::kPanelBytes, 0, 2 * kv_head + part, is_read ? block.pages[page] : -1},
                   cursor.filling());
    }
  }
  cursor.advance();
}

// Keys run one block ahead of values, as they are used.
AW_DEVICE void copy_all(Shared& shared, const GroupAttentionArguments& args, const QueryBlock& own) {
  KeyBlock block = own.keys_from(args.attention, own.first_key());
  await_previous_kernel();
  if (Bulk::leads()) {
    Bulk::arrive_expecting(shared.has_queries, sizeof shared.queries);
    AW_UNROLL
    for (int panel = 0; panel < kPanels; ++panel)
      Bulk::copy(shared.queries + panel * kQueries * kPanel, args.queries,
                 {panel * Bulk::kPanelBytes, own.sequence.first_token + own.first_query, own.head, 0},
                 shared.has_queries);
  }
  Cursor keys{shared.rings[kKeyPart]}, values{shared.rings[kValuePart]};
  copy_block(shared, keys, args, block, own.head / kGroup, kKeyPart);
  AW_NO_UNROLL
  for (int key = own.first_key() + kKeys; key < own.end() + kKeys; key += kKeys) {
    const KeyBlock next = own.keys_from(args.attention, key);
    if (key < own.end()) copy_block(shared, keys, args, next, own.head / kGroup, kKeyPart);
    copy_block(shared, values, args, block, own.head / kGroup, kValuePart);
    block = next;
  }
}

class QueryGroup {
 public:
  AW_DEVICE QueryGroup(Shared& shared, const AttentionArguments& args, const QueryBlock& own, int group)
      : shared_(shared), args_(args), own_(own), group_(group) {}

  AW_DEVICE void attend() {
    await_previous_kernel();
    Bulk::await_phase(shared_.has_queries, 0);
    take_turn<true>(own_.first_key());
    AW_NO_UNROLL
    for (int key = own_.first_key() + kKeys; key < own_.end(); key += kKeys) take_turn<false>(key);

    Weights weights;
    make_weights(weights);
    start_values(weights);
    Group::await<0>();
    settle(softmax_.out);
    own_.store(args_, softmax_);
  }

 private:
  template <int N>
  static AW_DEVICE void settle(Tile (&tiles)[1][N]) {
    AW_UNROLL
    for (int n = 0; n < N; ++n) Group::settle(tiles[0][n].share);
  }

  AW_DEVICE void start_scores(float (&sums)[kKeyTiles * kTileShare]) {
    const unsigned long long a = Bulk::uniform(QueryLayout::descriptor(shared_.queries, group_ * Group::kRows, 0));
    const unsigned long long b = Bulk::uniform(KeyLayout::descriptor(shared_.blocks[kKeyPart][keys_.stage], 0, 0));
    Group::multiply<false, false, /*kAdds=*/false, kKeys>(Element{}, sums, a, b);
    AW_UNROLL
    for (int k = kTile; k < kDim; k += kTile)
      Group::multiply<false, false, true, kKeys>(Element{}, sums, Group::further(a, QueryLayout::unpermuted(0, k)),
                                                 Group::further(b, KeyLayout::unpermuted(0, k)));
    Group::commit();
  }

  AW_DEVICE void start_values(const Weights& weights) {
    constexpr int kWidth = kDim % Group::kCols == 0 ? Group::kCols : kPanel;
    const unsigned long long b = Bulk::uniform(KeyLayout::descriptor(shared_.blocks[kValuePart][values_.stage], 0, 0));
    AW_UNROLL
    for (int i = 0; i < kKeyTiles * (kDim / kWidth); ++i) {
      const int n = i / (kDim / kWidth), col = i % (kDim / kWidth) * kWidth;
      Group::multiply_held<kWidth / kTile, true>(Element{}, softmax_.out[0] + col / kTile, weights[n],
                                                 Group::further(b, KeyLayout::unpermuted(n * kTile, col)));
    }
    Group::commit();
    values_.advance();
  }

  // Ends a turn: once the last sum over values is done, the scores become the weights of the next.
  AW_DEVICE void make_weights(Weights& weights) {
    Group::await<0>();
    settle(softmax_.out);
    if (has_summed_) values_.release_previous();
    softmax_.rescale();
    AW_UNROLL
    for (int n = 0; n < kKeyTiles; ++n) weights[n] = chained<Element, /*kFinite=*/true>(scores_[0][n]);
    values_.await_filled();
    settle(softmax_.out);
    Group::hold(weights);
  }

  // It starts by ending the last turn: in one basic block, the assembler would move that wait ahead of the softmax.
  template <bool kFirst>
  AW_DEVICE void take_turn(int key) {
    Weights weights;
    float sums[kKeyTiles * kTileShare];
    if constexpr (!kFirst) make_weights(weights);
    keys_.await_filled();
    Group::resume();
    start_scores(sums);
    if (!kFirst) start_values(weights);
    has_summed_ = !kFirst;

    Group::await<kFirst ? 0 : 1>();
    Group::settle(sums);
    keys_.release();
    keys_.advance();
    AW_UNROLL
    for (int i = 0; i < kKeyTiles * kTileShare; ++i) scores_[0][i / kTileShare].share[i % kTileShare] = sums[i];
    own_.mask(scores_, key);
    softmax_.weigh</*kRescales=*/false>(scores_, args_.scale);
    settle(scores_);
  }

  Shared& shared_;
  const AttentionArguments& args_;
  const QueryBlock& own_;
  int group_;
  bool has_summed_ = false;  // over some values
  Cursor keys_{shared_.rings[kKeyPart]};
  Cursor values_{shared_.rings[kValuePart]};
  Softmax softmax_;
  Scores scores_;
};

AW_KERNEL attention_by_groups(const AW_IN_PLACE GroupAttentionArguments args) {
  release_next_kernel();
  Shared& shared = aligned_shared_memory<Shared, kSharedBytes>();
  const QueryBlock own(args.attention);
  if (own.count <= 0) return;
  if (thread_index() == 0) {
    for (auto& ring : shared.rings) ring.init(kQueryWarps);
    Bulk::init(shared.has_queries, 1);
    Bulk::end_init();
  }
  barrier();
  const int role = Bulk::role();
  if (role >= kQueryWarps) {
    Bulk::give_registers<kCopyRegisters>();
    if (role == kQueryWarps) copy_all(shared, args, own);
  } else {
    Bulk::take_registers<kCopyRegisters>();
    QueryGroup(shared, args.attention, own, role / Group::kWarps).attend();
  }
}

}  // namespace anywarp
