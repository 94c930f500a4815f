// Flash attention without a mask or a cache. The grid is blocks of queries x heads x sequences. Values are fetched
// while the scores are computed, and the next keys while the values are summed.
//
// With kBias, the projection's bias costs no pass of its own. That of the queries is added as they are loaded. That of
// the keys moves all of a query's scores alike, which changes no weight. That of the values is added to the result,
// since the weights sum to one.
//
// Constants: Element, kHeads, kHeadDim, kHeadStride (of qkv, in whole Vectors), kDim (in whole tiles), kKeys,
// kQueryTiles per warp, kBias.
#include "kernels/gpu/attention/online_softmax.h"
#include "kernels/shared/encoder.h"

namespace anywarp {

constexpr int kWarpQueries = kQueryTiles * kTile;
constexpr int kQueries = kThreads / kWarpSize * kWarpQueries;
constexpr int kKeyTiles = kKeys / kTile;
constexpr int kPartStride = kHeads * kHeadStride;  // from queries to keys, and from keys to values
constexpr int kTokenStride = 3 * kPartStride;
// A lane's neighbouring columns lie in neighbouring tiles if those are spread, and otherwise in one tile.
constexpr int kLongestRun = kSpread == 1 ? Unit::kRun : kSpread == 2 ? 2 : 4;
constexpr int kRun = kHeadDim % kLongestRun == 0 ? kLongestRun : 1;
constexpr int kRunTiles = kSpread > 1 ? kRun : 1;

struct Shared {
  Element queries[kQueries][kRowPitch];
  Element keys[kKeys][kRowPitch];
  Element values[kKeys][kRowPitch];
};

using KeysCopy = RowsCopy<kThreads, kKeys, kDim, Element>;

AW_DEVICE bool in_head(int col) { return kDim == kHeadStride || col < kHeadStride; }

// Starts to copy one head of `count` tokens. The other rows become zero.
template <class Copy>
AW_DEVICE void start_rows(Copy& copy, Element* to, const Element* from, int count) {
  copy.start(
      to, [&](int row, int col) { return from + col + row * kTokenStride; },
      [&](int row, int col) { return row < count && in_head(col); });
  commit_copies();
}

AW_DEVICE void load_queries(Element* to, const Element* from, int count, const float* bias) {
  if constexpr (kBias) {
    constexpr int kPerVector = sizeof(Vector) / sizeof(Element);
    for_own_vectors<kThreads, kQueries, kDim, Element>([&](int, int row, int col) {
      float values[kPerVector] = {}, shifts[kPerVector] = {};
      if (row < count && in_head(col)) {
        load_run(values, from + col + row * kTokenStride);
        load_run(shifts, bias + col);
      }
      AW_UNROLL
      for (int i = 0; i < kPerVector; ++i) values[i] += shifts[i];
      store_run(to + row * kRowPitch + col, values);
    });
  } else {
    RowsCopy<kThreads, kQueries, kDim, Element> copy;
    start_rows(copy, to, from, count);
    copy.finish(to);
  }
}

AW_DEVICE void mask_from(Tile (&scores)[kQueryTiles][kKeyTiles], int keys) {
  AW_UNROLL
  for (int at = 0; at < kKeyTiles * kTileShare; ++at) {
    const int n = at / kTileShare, i = at % kTileShare;
    AW_UNROLL
    for (int m = 0; m < kQueryTiles; ++m) {
      if (n * kTile + Unit::col(i) >= keys) scores[m][n].share[i] = -infinity();
    }
  }
}

AW_KERNEL encoder_attention(const EncoderAttentionArguments args) {
  begin_kernel();
  Shared& shared = shared_memory<Shared, kSharedBytes>();
  const int first_token = args.starts[block_z()], length = args.starts[block_z() + 1] - first_token;
  const int head = block_y(), first_query = block_x() * kQueries;
  const int queries = smaller(kQueries, length - first_query);
  if (queries <= 0) return;
  const int warp_query = warp_index() * kWarpQueries;
  // In a short text some warps have no query. They only copy, unless a shuffle needs the whole block.
  const bool idle = AW_USE_SHUFFLE && warp_query >= queries;

  const Element* sequence =
      static_cast<const Element*>(args.qkv) + i64(first_token) * kTokenStride + head * kHeadStride;
  const Element* keys = sequence + kPartStride;
  KeysCopy copy;
  start_rows(copy, shared.keys[0], keys, length);
  load_queries(shared.queries[0], sequence + i64(first_query) * kTokenStride, queries,
               kBias ? args.bias + head * kHeadDim : nullptr);

  OnlineSoftmax<kQueryTiles> softmax;
  AW_NO_UNROLL
  for (int left = length; left > 0; left -= kKeys, keys += kKeys * kTokenStride) {
    await_copies<0>();
    copy.finish(shared.keys[0]);
    barrier();
    start_rows(copy, shared.values[0], keys + kPartStride, left);
    Tile scores[kQueryTiles][kKeyTiles] = {};
    if (!idle) multiply<kDim>(scores, shared.queries[warp_query], shared.keys[0]);

    await_copies<0>();
    copy.finish(shared.values[0]);
    barrier();
    if (left > kKeys) start_rows(copy, shared.keys[0], keys + kKeys * kTokenStride, left - kKeys);
    if (idle) continue;
    if (left < kKeys) mask_from(scores, left);
    softmax.weigh(scores, args.scale);
    softmax.add_values(scores, shared.values[0]);
  }
  if (idle) return;

  softmax.sum_totals();
  Element* out = static_cast<Element*>(args.out) + (i64(first_token + first_query) * kHeads + head) * kHeadDim;
  AW_UNROLL
  for (int m = 0; m < kQueryTiles; ++m) {
    AW_UNROLL
    for (int i = 0; i < kTileShare; i += kRun / kRunTiles) {
      const int query = warp_query + m * kTile + Unit::row(i);
      const float factor = 1 / softmax.total[m][Unit::row_slot(i)];
      AW_UNROLL
      for (int n = 0; n < kDimTiles; n += kRunTiles) {
        const int col = softmax.col(n, i);
        if (query >= queries || (kDim > kHeadDim && col >= kHeadDim)) continue;
        float run[kRun] = {};
        if (kBias) load_run(run, args.bias + (2 * kHeads + head) * kHeadDim + col);
        AW_UNROLL
        for (int j = 0; j < kRun; ++j) run[j] += softmax.out[m][n + j % kRunTiles].share[i + j / kRunTiles] * factor;
        store_run(out + query * (kHeads * kHeadDim) + col, run);
      }
    }
  }
}

}  // namespace anywarp
