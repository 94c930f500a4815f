// Attention over a list of cached rows.
//
// A block takes 16 heads of one token that share their keys, and each of its warps kDim columns: its part of every
// score, and those columns of the result. The grid is tokens x tiles of heads x splits of the list; sparse_merge joins
// the splits. A key head's part of a row is its key, the extra part of its key, and its value unless that is the key.
// Constants: Element, kQuantized, kFp8, kHeads, kKvHeads, kHeadDim, kExtraDim, kExtraRoom, kOwnValues, kDim, kKeys, and
// those of a KeyPattern: kRatio, kBudget, kPooled, kWindow.
#include "kernels/gpu/attention/cache_decode.h"
#include "kernels/gpu/attention/online_softmax.h"
#include "kernels/shared/sparse.h"

namespace anywarp {

using sparse::AttendArguments;
using sparse::RowPlace;

constexpr int kWarps = kThreads / kWarpSize;
constexpr int kKeyTiles = kKeys / kTile;
constexpr int kGroup = kHeads / kKvHeads;
constexpr int kGroupTiles = (kGroup + kTile - 1) / kTile;
constexpr int kRoom = kWarps * kDim;
constexpr int kHeadRow = (kOwnValues ? 2 : 1) * kRoom + kExtraRoom;
constexpr int kExtraDepth = kExtraRoom > 0 ? kExtraRoom : kTile;
constexpr int kPartialFloats = kHeadDim + 2;  // not yet divided by the total; the peak; the total

template <int kRows, int kParts>
struct Rows {
  Element parts[kParts][kRows][kRowPitch];
  Element extra[kRows][kPitch<Element, kExtraDepth>];

  // Where a column of a key head's part of a row lies. The values' parts follow the keys'.
  AW_DEVICE Element* at(int row, int col) {
    if (col >= kRoom && col < kRoom + kExtraRoom) return &extra[row][col - kRoom];
    if (col >= kRoom) col -= kExtraRoom;
    return &parts[col / kDim][row][col % kDim];
  }
};

struct Shared {
  Rows<kTile, kWarps> queries;
  Rows<kKeys, (kOwnValues ? 2 : 1) * kWarps> keys;
  float scores[kWarps][kKeyTiles * kTileShare][kWarpSize];
  RowPlace places[kKeys];
};

AW_DEVICE sparse::KeyPattern pattern() { return {kRatio, kBudget, kPooled, kWindow}; }
AW_DEVICE int kv_head() { return block_y() / kGroupTiles; }
AW_DEVICE int place_in_group(int row) { return block_y() % kGroupTiles * kTile + row; }

// Heads past the end of the group repeat its last one, and are never stored.
template <int kLength, int kPadded>
AW_DEVICE void load_queries(Shared& shared, const sparse::HeadsView& from, int token, int column) {
  for_own_vectors<kThreads, kTile, kPadded, Element>([&](int, int row, int col) {
    const int head = kv_head() * kGroup + smaller(place_in_group(row), kGroup - 1);
    float values[sizeof(Vector) / sizeof(Element)];
    load_clipped<kLength>(values, static_cast<const Element*>(from.data) + from.start(token, head), col);
    store_run(shared.queries.at(row, column + col), values);
  });
}

// Without asynchronous copies, all loads are under way before the first is stored.
AW_DEVICE void gather_elements(Shared& shared) {
  Vector held[AW_USE_ASYNC_COPY ? 1 : divide_up(kKeys * kHeadRow * int(sizeof(Element)) / 16, kThreads)];
  for_own_vectors<kThreads, kKeys, kHeadRow, Element>([&](int turn, int row, int col) {
    const Element* from = reinterpret_cast<const Element*>(shared.places[row].elements) + kv_head() * kHeadRow + col;
    if constexpr (AW_USE_ASYNC_COPY) {
      copy_async(shared.keys.at(row, col), from, true);
    } else {
      held[turn] = load_vector(from);
    }
  });
  if constexpr (!AW_USE_ASYNC_COPY)
    for_own_vectors<kThreads, kKeys, kHeadRow, Element>(
        [&](int turn, int row, int col) { store_vector(shared.keys.at(row, col), held[turn]); });
}

AW_DEVICE void gather_codes(Shared& shared) {
  constexpr int kTurns = divide_up(kKeys * kHeadRow / 16, kThreads);
  Vector codes[kTurns];
  u32 scales[kTurns];
  for_own_vectors<kThreads, kKeys, kHeadRow, Code>([&](int turn, int row, int col) {
    const int column = kv_head() * kHeadRow + col;
    codes[turn] = load_vector(shared.places[row].elements + column);
    scales[turn] = shared.places[row].scales[column / kv::kLatentGroup];
  });
  for_own_vectors<kThreads, kKeys, kHeadRow, Code>([&](int turn, int row, int col) {
    const float scale = kv::from_bits(scales[turn] << kv::scale_shift(2));
    AW_UNROLL
    for (int half = 0; half < 2; ++half)
      store_decoded(shared.keys.at(row, col) + 8 * half, codes[turn].word[2 * half], codes[turn].word[2 * half + 1],
                    scale);
  });
}

// Each warp adds the other warps' parts to its own. Keys from `count` on are masked.
AW_DEVICE void score_keys(Tile (&scores)[1][kKeyTiles], Shared& shared, int count) {
  constexpr int kShare = kKeyTiles * kTileShare;
  Tile own[1][kKeyTiles] = {};
  multiply<kDim>(own, shared.queries.parts[warp_index()][0], shared.keys.parts[warp_index()][0]);
  AW_UNROLL
  for (int i = 0; i < kShare; ++i)
    shared.scores[warp_index()][i][lane()] = own[0][i / kTileShare].share[i % kTileShare];
  if constexpr (kExtraRoom > 0) multiply<kExtraDepth>(scores, shared.queries.extra[0], shared.keys.extra[0]);
  barrier();
  AW_UNROLL
  for (int i = 0; i < kShare; ++i) {
    const int tile = i / kTileShare, at = i % kTileShare;
    float sum = scores[0][tile].share[at];
    AW_UNROLL
    for (int warp = 0; warp < kWarps; ++warp) sum += shared.scores[warp][i][lane()];
    scores[0][tile].share[at] = tile * kTile + Unit::col(at) < count ? sum : -infinity();
  }
}

// A sink is one more score, with no value.
AW_DEVICE void store_result(const AttendArguments& args, int token, int head, int col, float sum, float peak,
                            float total) {
  if (args.sinks != nullptr) total += exp2_fast(args.sinks[head] * kLog2E - peak);
  static_cast<Element*>(args.out.data)[args.out.start(token, head) + col] = from_float<Element>(__fdividef(sum, total));
}

AW_DEVICE float* partials_of(const AttendArguments& args, int token, int head) {
  return args.partials + (i64(token) * kHeads + head) * args.splits * kPartialFloats;
}

AW_DEVICE void finish(const AttendArguments& args, int token, const OnlineSoftmax<1>& softmax) {
  AW_UNROLL
  for (int i = 0; i < kDimTiles * kTileShare; ++i) {
    const int tile = i / kTileShare, at = i % kTileShare, slot = Unit::row_slot(at);
    const int member = place_in_group(Unit::row(at)), head = kv_head() * kGroup + member;
    const int col = warp_index() * kDim + softmax.col(tile, at);
    if (member >= kGroup || col >= kHeadDim) continue;
    const float sum = softmax.out[0][tile].share[at], peak = softmax.peak[0][slot], total = softmax.total[0][slot];
    if (args.splits == 1) {
      store_result(args, token, head, col, sum, peak, total);
      continue;
    }
    float* partial = partials_of(args, token, head) + block_z() * kPartialFloats;
    partial[col] = sum;
    if (col == 0) partial[kHeadDim] = peak;
    if (col == 0) partial[kHeadDim + 1] = total;
  }
}

AW_KERNEL sparse_attention(const AttendArguments args) {
  begin_kernel();
  Shared& shared = shared_memory<Shared, kSharedBytes>();
  const int token = args.tokens - 1 - block_x();  // the longest lists first
  const sparse::KeyList keys = sparse::keys_of_token(args, pattern(), token);
  const int count = keys.seen.count;
  if (block_z() * kKeys >= count) return;
  // Keys past the end repeat the last one, so that a weight of zero never meets a stale NaN.
  const auto find_row = [&](int first) {
    return keys.place(args, pattern(), smaller(first + thread_index() % kKeys, count - 1));
  };
  RowPlace next = find_row(block_z() * kKeys);
  load_queries<kHeadDim, kRoom>(shared, args.queries, token, 0);
  if constexpr (kExtraRoom > 0) load_queries<kExtraDim, kExtraDepth>(shared, args.extra_queries, token, kRoom);

  OnlineSoftmax<1> softmax;
  AW_NO_UNROLL
  for (int first = block_z() * kKeys; first < count; first += args.splits * kKeys) {
    if (thread_index() < kKeys) shared.places[thread_index()] = next;
    barrier();
    if constexpr (kQuantized) {
      gather_codes(shared);
    } else {
      gather_elements(shared);
    }
    commit_copies();
    next = find_row(first + args.splits * kKeys);  // through the list and the page table, while the rows arrive
    await_copies<0>();
    barrier();
    Tile scores[1][kKeyTiles] = {};
    score_keys(scores, shared, count - first);
    softmax.weigh(scores, args.scale);
    softmax.add_values(scores, shared.keys.parts[(kOwnValues ? kWarps : 0) + warp_index()][0]);
  }
  softmax.sum_totals();
  finish(args, token, softmax);
}

// The grid is tokens x heads.
AW_KERNEL sparse_merge(const AttendArguments args) {
  begin_kernel();
  const int keys = sparse::seen_keys(pattern(), sparse::place_of_token(args.recent, block_x()).position).count;
  const float* const first = partials_of(args, block_x(), block_y());
  const float* const end = first + smaller(args.splits, divide_up(keys, kKeys)) * kPartialFloats;
  float peak = -infinity();
  for (const float* partial = first; partial < end; partial += kPartialFloats) peak = fmaxf(peak, partial[kHeadDim]);
  for (int col = thread_index(); col < kHeadDim; col += kThreads) {
    float sum = 0, total = 0;
    for (const float* partial = first; partial < end; partial += kPartialFloats) {
      const float weight = exp2_fast(partial[kHeadDim] - peak);
      sum += weight * partial[col];
      total += weight * partial[kHeadDim + 1];
    }
    store_result(args, block_x(), block_y(), col, sum, peak, total);
  }
}

}  // namespace anywarp
