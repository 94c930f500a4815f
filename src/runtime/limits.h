#pragma once

#include <algorithm>
#include <vector>

#include "core/math.h"
#include "kernels/shared/batch.h"

namespace anywarp {

// The pages of a cache group: the layers that have the same window size, and so share a page table.
struct PageGroupSize {
  // The most pages that a sequence needs to compute one more token, however long it grows.
  int window_pages() const {
    return window > 0 ? static_cast<int>(ceil_div(window - 1, kPageTokens)) + 1 : INT32_MAX / kPageTokens;
  }

  int window = 0;  // 0: its layers read the whole context
  int pages = 0;   // enough for one sequence of the longest context
};

// A step with drafts has at most one more token than this, as the kernels of decode are made for no more.
constexpr int kMaxDrafts = 63;

// What the scheduler may ask of the runtime.
struct Limits {
  // Calls `visit` with every number. The binding fails to compile if a new member is left out.
  template <class Visit>
  void for_each(const Visit& visit) {
    auto& [a, b, c, d, all_groups, e, f, g, h, i] = *this;
    for (int* limit : {&a, &b, &c, &d, &e, &f, &g, &h, &i}) visit(*limit);
    for (PageGroupSize& group : all_groups) visit(group.pages);
  }

  int64_t cache_tokens() const {
    return int64_t{std::ranges::max(groups, {}, &PageGroupSize::pages).pages} * kPageTokens;
  }

  // The most drafts in a step of that many decoding sequences.
  int drafts_beside(int decoding) const {
    return std::clamp(std::min({batch_tokens, logit_rows, kMaxDrafts + 1}) - decoding, 0, drafts);
  }

  // The most steps between the first stage's layers and its head.
  int steps_in_pipeline() const { return stages > 1 ? stages + 1 : 1; }

  int sequences = 0;     // that run at once
  int batch_tokens = 0;  // in one step; at least `sequences`
  int logit_rows = 0;    // in one step; at least `sequences`
  int positions = 0;     // of one sequence
  std::vector<PageGroupSize> groups;
  int snapshots = 0;  // recurrent states beside those of the running sequences. 0 only if the model has none
  int drafts = 0;     // in one step, of all sequences together

  int stages = 1;           // of a pipeline
  int overhead_tokens = 0;  // a step's fixed cost, which is to read the weights, is that of so many more tokens
  int attention_positions = INT32_MAX;  // so far into a prompt, a token's attention costs as much as its products
};

}  // namespace anywarp
