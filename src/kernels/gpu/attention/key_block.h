// Walking the paged cache kKeys at a time. Constants: those of heads.h, and kKeys.
#pragma once

#include "kernels/gpu/attention/heads.h"
#include "kernels/gpu/attention/online_softmax.h"

namespace anywarp {

// The pages under the keys [first, first + kKeys) of one head, of which those before `end` exist.
// Those before `start`, a window's, may have been given up.
struct KeyBlock {
  static constexpr int kPages = (kKeys + kPageTokens - 1) / kPageTokens;
  static_assert(kKeys % kPageTokens == 0 || kPageTokens % kKeys == 0, "a block of keys must not straddle pages");

  int pages[kPages];
  int first;
  int count;
  int skipped;

  AW_DEVICE KeyBlock(const AttentionArguments& args, const SequenceSpan& sequence, int first_key, int start, int end)
      : first(first_key), count(end - first_key), skipped(start - first_key) {
    const int last_page = (sequence.cached + sequence.token_count - 1) / kPageTokens;
    AW_UNROLL
    for (int i = 0; i < kPages; ++i) {
      pages[i] = args.page_table[sequence.first_page + smaller(first_key / kPageTokens + i, last_page)];
    }
  }

  // Starts one group of copies: the keys (part 0) or the values (part 1). Missing rows become zero, since a stale NaN
  // would survive a weight of zero.
  AW_DEVICE void fetch(Element* to, const AttentionArguments& args, int kv_head, int part) const {
    constexpr int kRows = kKeys < kPageTokens ? kKeys : kPageTokens;
    const int offset = part * kPageElements + (kKeys < kPageTokens ? first % kPageTokens * kDim : 0);
    AW_UNROLL
    for (int i = 0; i < kPages; ++i) {
      const Element* from = page_keys(args, pages[i], kv_head) + offset;
      copy_rows_async<kThreads, kRows, kDim>(
          to + i * kRows * kRowPitch, [&](int row, int col) { return from + col + row * kDim; },
          [&](int row, int) { return row < count - i * kRows && (kWindow == 0 || row >= skipped - i * kRows); });
    }
    commit_copies();
  }
};

}  // namespace anywarp
