// A paged cache of plain rows, in which any row can be read alone. Written in the GPU dialect.
//
// There is a row for each `ratio` positions. It lies in the page of the last of them, whose token writes it. So a page
// depends on no later token, and reused prefixes and rejected drafts need no care. A page is [rows][width], and in an
// 8-bit cache the scales follow: [rows][width / kv::kLatentGroup] of bfloat16.
#pragma once

#include "kernels/shared/cache_codes.h"
#include "kernels/shared/team.h"

namespace anywarp::sparse {

struct CachedRows {
  unsigned char* pages;
  const SequenceSpan* sequences;  // of the batch, for this cache's group
  const int* page_table;
  int sequence_count;
  int page_bytes;
  int row_bytes;  // without the scales
  int ratio;
  bool quantized;
  bool fp8;
};

struct TokenPlace {
  int position;
  int first_page;  // of its sequence, in the page table
};

struct RowPlace {
  unsigned char* elements;
  unsigned short* scales;
};

AW_DEVICE constexpr int rows_in_page(int ratio) { return (kPageTokens + ratio - 1) / ratio; }

AW_DEVICE TokenPlace place_of_token(const CachedRows& cache, int token) {
  int first = 0;
  for (int last = cache.sequence_count - 1; first < last;) {
    const int middle = (first + last + 1) / 2;
    const bool is_later = cache.sequences[middle].first_token > token;
    first = is_later ? first : middle;
    last = is_later ? middle - 1 : last;
  }
  const SequenceSpan sequence = cache.sequences[first];
  return {sequence.cached + token - sequence.first_token, sequence.first_page};
}

// `ratio` is the cache's, for callers that have it as a constant.
AW_DEVICE RowPlace place_of_row(const CachedRows& cache, int first_page, int index, int ratio) {
  const int last = index * ratio + ratio - 1;
  unsigned char* const page =
      cache.pages + start_of_row(cache.page_table[first_page + last / kPageTokens], cache.page_bytes);
  const int row = last % kPageTokens / ratio;
  auto* const scales = reinterpret_cast<unsigned short*>(page + start_of_row(rows_in_page(ratio), cache.row_bytes));
  return {page + start_of_row(row, cache.row_bytes), scales + start_of_row(row, cache.row_bytes / kv::kLatentGroup)};
}

AW_DEVICE RowPlace place_of_row(const CachedRows& cache, int first_page, int index) {
  return place_of_row(cache, first_page, index, cache.ratio);
}

}  // namespace anywarp::sparse
