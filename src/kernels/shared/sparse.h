// Which keys a token of sparse attention sees, and the arguments of its kernels. Written in the GPU dialect.
#pragma once

#include "kernels/shared/head_rows.h"

namespace anywarp::sparse {

// The positions are cut into spans of `ratio`. A token sees some of the spans that are complete, its own position
// counted, and then the latest positions.
struct KeyPattern {
  int ratio = 1;        // 0: it sees no spans
  int budget = 0;       // the most spans that it sees, as an indexer chose them. 0: all
  bool pooled = false;  // a span is one key, in a cache of its own. Else it is its positions' keys
  int window = 0;       // the latest positions that it sees. 0: those after the last complete span
};

struct SeenKeys {
  bool chosen;  // there are more spans than the budget
  int older;    // keys of spans, which come first
  int first_recent;
  int count;
};

AW_DEVICE SeenKeys seen_keys(const KeyPattern& pattern, int position) {
  const int length = position + 1;
  const int spans = pattern.ratio > 0 ? length / pattern.ratio : 0;
  const bool chosen = pattern.budget > 0 && spans > pattern.budget;
  const int older = (chosen ? pattern.budget : spans) * (pattern.pooled ? 1 : pattern.ratio);
  int first_recent = spans * pattern.ratio;
  if (pattern.window > 0) first_recent = length > pattern.window ? length - pattern.window : 0;
  return {chosen, older, first_recent, older + length - first_recent};
}

struct AttendArguments {
  HeadsView queries;
  HeadsView extra_queries;
  HeadsView out;
  CachedRows recent;
  CachedRows older;    // the same, unless spans are pooled
  const int* choice;   // [tokens, budget]
  const float* sinks;  // [heads], optional
  float* partials;
  int tokens;
  int splits;
  float scale;  // of the scores
};

// The keys of one token.
struct KeyList {
  int token;
  int recent_page;  // where its sequence starts in each page table
  int older_page;
  SeenKeys seen;

  AW_DEVICE RowPlace place(const AttendArguments& args, const KeyPattern& pattern, int key) const {
    if (key >= seen.older) return place_of_row(args.recent, recent_page, seen.first_recent + key - seen.older, 1);
    const int run = pattern.pooled || pattern.ratio == 0 ? 1 : pattern.ratio;
    const int span = seen.chosen ? args.choice[start_of_row(token, pattern.budget) + key / run] : key / run;
    return place_of_row(args.older, older_page, span * run + key % run, pattern.pooled ? pattern.ratio : 1);
  }
};

AW_DEVICE KeyList keys_of_token(const AttendArguments& args, const KeyPattern& pattern, int token) {
  const TokenPlace place = place_of_token(args.recent, token);
  const int older_page = pattern.pooled ? place_of_token(args.older, token).first_page : place.first_page;
  return {token, place.first_page, older_page, seen_keys(pattern, place.position)};
}

constexpr int kRadixBins = 256;
constexpr int kRadixPasses = 4;
constexpr int kSelectRun = 8;  // scores that a thread reads together. Rows of scores are a multiple of it long

// For some tokens of a step, as many as the scratch has room for.
struct IndexArguments {
  HeadsView queries;
  const float* weights;  // of the heads; null for ones
  long long weights_stride;
  CachedRows keys;
  float* scores;  // [these tokens, pitch]
  int* counts;    // [kRadixPasses, these tokens, splits, kRadixBins]
  int* choice;    // [tokens, budget]
  int first_token;
  int pitch;
  int budget;
  int pass;
};

// The spans that a token chooses from.
AW_DEVICE int candidates_at(const IndexArguments& args, int position) {
  const int spans = (position + 1) / args.keys.ratio;
  return spans < args.pitch ? spans : args.pitch;
}

// These order as the scores do. Both zeros are one.
AW_DEVICE unsigned score_order(float score) {
  const unsigned bits = kv::to_bits(score);
  return bits > 0x80000000U ? ~bits : bits | 0x80000000U;
}

}  // namespace anywarp::sparse
