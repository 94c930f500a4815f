// Brings keys and values from the paged cache to shared memory, kKeys positions at a time.
// Constants: those of heads.h, kKeys and kSlices.
#pragma once

#include "kernels/gpu/attention/heads.h"
#include "kernels/gpu/attention/online_softmax.h"

namespace anywarp {

constexpr int kBlockPages = (kKeys + kPageTokens - 1) / kPageTokens;
constexpr int kPageRows = kKeys / kBlockPages;  // that a block takes from each of its pages
constexpr int kPageThreads = kThreads / kBlockPages;
static_assert(kKeys % kPageTokens == 0 || kPageTokens % kKeys == 0, "a block of keys must not straddle pages");

// A warp's registers cannot hold the sums of a whole wide head. So kSlices warps form a team: all compute the same
// scores from shared memory, and each sums a slice of the values' columns.
constexpr int kTeams = (kThreads < kMaxThreads ? kThreads : kMaxThreads) / kWarpSize / kSlices;  // more warps only copy
constexpr int kSliceTiles = kDimTiles / kSlices;

AW_DEVICE int team_index() { return kSlices == 1 ? warp_index() : warp_index() / kSlices; }
AW_DEVICE int slice_start() { return kSlices == 1 ? 0 : warp_index() % kSlices * (kDim / kSlices); }

// The pages that hold the positions [first_key, first_key + kKeys). Only the positions in [start, end) are read: later
// ones are not written yet, and pages before a window's start may have been freed.
struct KeyBlock {
  int pages[kQuantized ? 1 : kBlockPages];  // in an 8-bit cache each thread reads from one page
  int first;
  int count;
  int skipped;

  AW_DEVICE KeyBlock(const AttentionArguments& args, const SequenceSpan& sequence, int first_key, int start, int end)
      : first(first_key), count(end - first_key), skipped(start - first_key) {
    const int last_page = (sequence.cached + sequence.token_count - 1) / kPageTokens;
    const int first_page = first_key / kPageTokens + (kQuantized ? thread_index() / kPageThreads : 0);
    AW_UNROLL
    for (int i = 0; i < (kQuantized ? 1 : kBlockPages); ++i)
      pages[i] = args.page_table[sequence.first_page + smaller(first_page + i, last_page)];
  }

  AW_DEVICE int first_row() const { return kKeys < kPageTokens ? first % kPageTokens : 0; }  // in its page
  // Whether row `row` of the block's page number `page` is read.
  AW_DEVICE bool reads(int page, int row) const {
    return row < count - page * kPageRows && (kWindow == 0 || row >= skipped - page * kPageRows);
  }
};

// A block's keys or values on their way to `to`: [kKeys][kRowPitch]. Call start(), then await_copies() and finish(),
// and then a barrier. Rows that are not read become zero, since a stale NaN would survive a weight of zero.
template <bool kCodes = kQuantized>
struct Fetch {
  RowsCopy<kThreads, kPageRows, kDim, Element> copies[kBlockPages];

  // Starts one group of asynchronous copies.
  AW_DEVICE void start(Element* to, const AttentionArguments& args, const KeyBlock& block, int kv_head, int part) {
    AW_UNROLL
    for (int i = 0; i < int(sizeof block.pages / sizeof(int)); ++i) {
      const Element* from = Page(args, block.pages[i], kv_head).elements(part) + block.first_row() * kDim;
      copies[i].start(
          to + i * kPageRows * kRowPitch, [&](int row, int col) { return from + col + row * kDim; },
          [&](int row, int) { return block.reads(i, row); });
    }
    commit_copies();
  }

  AW_DEVICE void finish(Element* to, const AttentionArguments&, int) const {
    AW_UNROLL
    for (int i = 0; i < kBlockPages; ++i) copies[i].finish(to + i * kPageRows * kRowPitch);
  }
};

// Codes wait in registers, and `to` is written only by finish(), which decodes them. It commits no group of
// copies: waiting for one would wait for these loads too.
template <>
struct Fetch<true> {
  static constexpr int kRowVectors = kDim / int(sizeof(Vector));
  static constexpr int kPageVectors = kPageRows * kRowVectors;
  static constexpr int kTurns = (kPageVectors + kPageThreads - 1) / kPageThreads;

  Vector codes[kTurns];
  u32 scales[kTurns];

  // Calls visit(turn, page, row, vector of the row) for each of this thread's Vectors.
  template <class Visit>
  static AW_DEVICE void for_own_codes(Visit visit) {
    constexpr bool kWholeRows = kPageThreads % kRowVectors == 0;  // then a thread stays in one column
    const u32 own = u32(thread_index()) % kPageThreads;
    AW_UNROLL
    for (int turn = 0; turn < kTurns; ++turn) {
      const u32 index = kWholeRows ? own : turn * kPageThreads + own;
      const int row = int(index / kRowVectors) + (kWholeRows ? turn * kPageThreads / kRowVectors : 0);
      if (kPageVectors % kPageThreads == 0 || row < kPageRows)
        visit(turn, int(u32(thread_index()) / kPageThreads), row, int(index % kRowVectors));
    }
  }

  AW_DEVICE void start(Element*, const AttentionArguments& args, const KeyBlock& block, int kv_head, int part) {
    const Page from(args, block.pages[0], kv_head);
    for_own_codes([&](int turn, int page, int row, int vector) {
      const bool read = block.reads(page, row);
      row += block.first_row();
      codes[turn] = load_codes(from.codes(part) + vector * int(sizeof(Vector)) + row * kDim, read);
      scales[turn] = read ? from.scale(part, row) : 0;
    });
  }

  AW_DEVICE void finish(Element* to, const AttentionArguments& args, int part) const {
    const float factor = static_scale(args, part) > 0 ? static_scale(args, part) : 1.0f;
    for_own_codes([&](int turn, int page, int row, int vector) {
      const float scale = kv::from_bits(scales[turn] << kv::scale_shift(kScaleBytes)) * factor;
      Element* first = to + page * (kPageRows * kRowPitch) + vector * 8 + row * kRowPitch;
      store_decoded(first, codes[turn].word[0], codes[turn].word[1], scale);
      store_decoded(first + kDim / 2, codes[turn].word[2], codes[turn].word[3], scale);
    });
  }
};

}  // namespace anywarp
