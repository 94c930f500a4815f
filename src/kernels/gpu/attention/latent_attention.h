// Multi-head latent attention (MLA) with absorbed queries. Each cached latent is both a key and a value.
//
// A block takes 16 heads of one token, and each of its warps kDim columns of the latents: its part of every score, and
// those columns of the result. The grid is tokens x tiles of heads x splits of the keys; latent_merge joins the splits.
// Constants: those of latent_page.h, and kHeads, kRank, kDim, kKeys.
#include "kernels/gpu/attention/latent_page.h"
#include "kernels/gpu/attention/online_softmax.h"

namespace anywarp {

constexpr int kWarps = kThreads / kWarpSize;
constexpr int kKeyTiles = kKeys / kTile;
constexpr int kPartialFloats = kRank + 2;  // not yet divided by the total; the peak; the total
static_assert(kWarps * kDim == kPaddedRank && kPageTokens % kKeys == 0,
              "warps share the rank, and keys lie in one page");

template <int kRows>
struct Latents {
  Element parts[kWarps][kRows][kRowPitch];
  Element rotary[kRows][kPitch<Element, kPaddedRotary>];
};

struct Shared {
  Latents<kTile> queries;
  Latents<kKeys> keys;
  float scores[kWarps][kKeyTiles * kTileShare][kWarpSize];
};

AW_DEVICE SequenceSpan sequence_of(const LatentArguments& args, int token) {
  int first = 0;
  for (int last = args.sequence_count - 1; first < last;) {
    const int middle = (first + last + 1) / 2;
    if (args.sequences[middle].first_token <= token) {
      first = middle;
    } else {
      last = middle - 1;
    }
  }
  return args.sequences[first];
}

AW_DEVICE bool is_expanded(const LatentArguments& args, const SequenceSpan& sequence) {
  return sequence.token_count >= args.least_expanded_tokens &&
         sequence.cached + sequence.token_count <= args.most_expanded_positions;
}

// Heads past the end repeat the last one, and are never stored.
AW_DEVICE void load_queries(Latents<kTile>& to, const LatentArguments& args, int token) {
  const auto row_of = [&](int row) { return i64(smaller(block_y() * kTile + row, kHeads - 1)) * args.tokens + token; };
  for_own_vectors<kThreads, kTile, kPaddedRank, Element>([&](int, int row, int col) {
    float values[sizeof(Vector) / sizeof(Element)];
    load_clipped<kRank>(values, static_cast<const Element*>(args.absorbed_queries) + row_of(row) * kRank, col);
    store_run(&to.parts[col / kDim][row][col % kDim], values);
  });
  copy_rows_async<kThreads, kTile, kPaddedRotary>(
      to.rotary[0],
      [&](int row, int col) {
        return static_cast<const Element*>(args.rotated_queries) + row_of(row) * kPaddedRotary + col;
      },
      [](int, int) { return true; });
}

// Rows from `count` on become zero, since a stale NaN would survive a weight of zero.
AW_DEVICE void copy_keys(Latents<kKeys>& to, const Element* from, int count) {
  const auto exists = [&](int row, int) { return row < count; };
  AW_UNROLL
  for (int part = 0; part < kWarps; ++part) {
    copy_rows_async<kThreads, kKeys, kDim>(
        to.parts[part][0], [&](int row, int col) { return from + row * kCacheRow + part * kDim + col; }, exists);
  }
  copy_rows_async<kThreads, kKeys, kPaddedRotary>(
      to.rotary[0], [&](int row, int col) { return from + row * kCacheRow + kPaddedRank + col; }, exists);
}

// The same from an 8-bit cache. All loads are under way before the first is decoded.
AW_DEVICE void decode_keys(Latents<kKeys>& to, const LatentRows& from, int count, float static_scale) {
  constexpr int kTurns = divide_up(kKeys * kCacheRow / int(sizeof(Vector)), kThreads);
  Vector codes[kTurns];
  u32 scales[kTurns];
  for_own_vectors<kThreads, kKeys, kCacheRow, Code>([&](int turn, int row, int col) {
    codes[turn] = load_codes(from.codes() + row * kCacheRow + col, row < count);
    scales[turn] = row < count ? from.scales()[row * kRowGroups + col / kv::kLatentGroup] : 0;
  });
  for_own_vectors<kThreads, kKeys, kCacheRow, Code>([&](int turn, int row, int col) {
    const float scale = kv::from_bits(scales[turn] << kv::scale_shift(2)) * (static_scale > 0 ? static_scale : 1.0f);
    Element* first = col < kPaddedRank ? &to.parts[col / kDim][row][col % kDim] : &to.rotary[row][col - kPaddedRank];
    store_decoded(first, codes[turn].word[0], codes[turn].word[1], scale);
    store_decoded(first + 8, codes[turn].word[2], codes[turn].word[3], scale);
  });
}

AW_DEVICE void find_scores(Tile (&scores)[1][kKeyTiles], Shared& shared, int seen) {
  Tile part[1][kKeyTiles] = {};
  multiply<kDim>(part, shared.queries.parts[warp_index()][0], shared.keys.parts[warp_index()][0]);
  AW_UNROLL
  for (int i = 0; i < kKeyTiles * kTileShare; ++i)
    shared.scores[warp_index()][i][lane()] = part[0][i / kTileShare].share[i % kTileShare];
  multiply<kPaddedRotary>(scores, shared.queries.rotary[0], shared.keys.rotary[0]);
  barrier();
  AW_UNROLL
  for (int i = 0; i < kKeyTiles * kTileShare; ++i) {
    float& score = scores[0][i / kTileShare].share[i % kTileShare];
    AW_UNROLL
    for (int warp = 0; warp < kWarps; ++warp) score += shared.scores[warp][i][lane()];
    if (i / kTileShare * kTile + Unit::col(i % kTileShare) >= seen) score = -infinity();
  }
}

AW_KERNEL latent_attention(const LatentArguments args) {
  begin_kernel();
  Shared& shared = shared_memory<Shared, kSharedBytes>();
  const int token = args.tokens - 1 - block_x();  // the longest rows first
  const SequenceSpan sequence = sequence_of(args, token);
  const int end = sequence.cached + token - sequence.first_token + 1;
  if (block_z() * kKeys >= end || is_expanded(args, sequence)) return;
  load_queries(shared.queries, args, token);

  OnlineSoftmax<1> softmax;
  AW_NO_UNROLL
  for (int key = block_z() * kKeys; key < end; key += args.splits * kKeys) {
    const LatentRows rows(args, args.page_table[sequence.first_page + key / kPageTokens], key % kPageTokens);
    if constexpr (kQuantized) {
      decode_keys(shared.keys, rows, end - key, args.cache_scale);
    } else {
      copy_keys(shared.keys, rows.elements(), end - key);
    }
    commit_copies();
    await_copies<0>();
    barrier();
    Tile scores[1][kKeyTiles] = {};
    find_scores(scores, shared, end - key);
    softmax.weigh(scores, args.scale);
    softmax.add_values(scores, shared.keys.parts[warp_index()][0]);
    barrier();
  }
  softmax.sum_totals();

  AW_UNROLL
  for (int i = 0; i < kDimTiles * kTileShare; ++i) {
    const int at = i % kTileShare, head = block_y() * kTile + Unit::row(at);
    const int col = warp_index() * kDim + softmax.col(i / kTileShare, at);
    if (head >= kHeads || col >= kRank) continue;
    const i64 row = i64(head) * args.tokens + token;
    const float value = softmax.out[0][i / kTileShare].share[at], total = softmax.total[0][Unit::row_slot(at)];
    if (args.splits == 1) {
      static_cast<Element*>(args.out)[row * kRank + col] = from_float<Element>(__fdividef(value, total));
      continue;
    }
    float* partial = args.partials + (row * args.splits + block_z()) * kPartialFloats;
    partial[col] = value;
    if (col == 0) {
      partial[kRank] = softmax.peak[0][Unit::row_slot(at)];
      partial[kRank + 1] = total;
    }
  }
}

// The grid is tokens x heads.
AW_KERNEL latent_merge(const LatentArguments args) {
  begin_kernel();
  const SequenceSpan sequence = sequence_of(args, block_x());
  if (is_expanded(args, sequence)) return;
  const int splits = smaller(args.splits, (sequence.cached + block_x() - sequence.first_token) / kKeys + 1);
  const i64 row = i64(block_y()) * args.tokens + block_x();
  const float* partials = args.partials + row * args.splits * kPartialFloats;
  float peak = -infinity();
  for (int split = 0; split < splits; ++split) peak = fmaxf(peak, partials[split * kPartialFloats + kRank]);
  for (int col = thread_index(); col < kRank; col += kThreads) {
    float sum = 0, total = 0;
    for (int split = 0; split < splits; ++split) {
      const float* partial = partials + split * kPartialFloats;
      const float weight = exp2_fast(partial[kRank] - peak);
      sum += weight * partial[col];
      total += weight * partial[kRank + 1];
    }
    static_cast<Element*>(args.out)[row * kRank + col] = from_float<Element>(__fdividef(sum, total));
  }
}

}  // namespace anywarp
