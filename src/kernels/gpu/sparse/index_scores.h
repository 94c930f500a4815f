// An indexer's scores: for each key, the sum over the heads of weight * max(query . key, 0).
//
// A block takes one token. Keys are the rows of the product and heads its columns, so the sum stays within a warp. The
// grid is tokens x splits, and the splits take blocks of keys in turn. So no launch depends on the context's length.
// Constants: Element, kHeads, kHeadDim, kDepth (of a cached row), kRatio, kKeyTiles (of a warp).
#include "kernels/gpu/rows_copy.h"
#include "kernels/shared/sparse.h"

namespace anywarp {

constexpr int kHeadTiles = (kHeads + kTile - 1) / kTile;
constexpr int kBlockKeys = kThreads / kWarpSize * kKeyTiles * kTile;
constexpr int kRowPitch = kPitch<Element, kDepth>;

struct Shared {
  Element queries[kHeadTiles * kTile][kRowPitch];
  Element keys[kBlockKeys][kRowPitch];
  float weights[kHeadTiles * kTile];
};

// Heads past the end repeat the last one, with a weight of zero.
AW_DEVICE void load_heads(Shared& shared, const sparse::IndexArguments& args, int token) {
  for_own_vectors<kThreads, kHeadTiles * kTile, kDepth, Element>([&](int, int head, int col) {
    const Element* query = static_cast<const Element*>(args.queries.data);
    float values[sizeof(Vector) / sizeof(Element)];
    load_clipped<kHeadDim>(values, query + args.queries.start(token, smaller(head, kHeads - 1)), col);
    store_run(&shared.queries[head][col], values);
  });
  for (int head = thread_index(); head < kHeadTiles * kTile; head += kThreads) {
    float weight = head < kHeads ? 1.0f : 0.0f;
    if (head < kHeads && args.weights != nullptr) weight = args.weights[token * args.weights_stride + head];
    shared.weights[head] = weight;
  }
}

AW_DEVICE void store_scores(float* to, int count, const Tile (&products)[kHeadTiles], const float* weights) {
  float sums[Unit::kRows] = {};
  AW_UNROLL
  for (int i = 0; i < kHeadTiles * kTileShare; ++i) {
    const int tile = i / kTileShare, at = i % kTileShare;
    sums[Unit::row_slot(at)] += weights[tile * kTile + Unit::col(at)] * fmaxf(products[tile].share[at], 0.0f);
  }
  AW_UNROLL
  for (float& sum : sums) sum = row_reduce(sum, Sum{});
  AW_UNROLL
  for (int at = 0; at < kTileShare; ++at) {
    if (Unit::col(at) == 0 && Unit::row(at) < count) to[Unit::row(at)] = sums[Unit::row_slot(at)];
  }
}

AW_KERNEL sparse_scores(const sparse::IndexArguments args) {
  begin_kernel();
  Shared& shared = shared_memory<Shared, kSharedBytes>();
  const int token = args.first_token + block_x();
  const sparse::TokenPlace place = sparse::place_of_token(args.keys, token);
  const int count = sparse::candidates_at(args, place.position);
  if (count <= args.budget || block_y() * kBlockKeys >= count) return;
  load_heads(shared, args, token);

  AW_NO_UNROLL
  for (int first = block_y() * kBlockKeys; first < count; first += grid_y() * kBlockKeys) {
    copy_rows_async<kThreads, kBlockKeys, kDepth>(
        shared.keys[0],
        [&](int row, int col) {
          const int key = smaller(first + row, count - 1);
          const void* elements = sparse::place_of_row(args.keys, place.first_page, key, kRatio).elements;
          return static_cast<const Element*>(elements) + col;
        },
        [](int, int) { return true; });
    commit_copies();
    await_copies<0>();
    barrier();
    const int own = warp_index() * kKeyTiles * kTile;
    Tile products[kKeyTiles][kHeadTiles] = {};
    multiply<kDepth>(products, shared.keys[own], shared.queries[0]);
    AW_UNROLL
    for (int tile = 0; tile < kKeyTiles; ++tile) {
      const int key = first + own + tile * kTile;
      store_scores(args.scores + i64(block_x()) * args.pitch + key, count - key, products[tile], shared.weights);
    }
    barrier();
  }
}

}  // namespace anywarp
