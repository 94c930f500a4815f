// A row of logits cut into kSlices, for a block each. The row is block_y() and the slice block_x().
// Constants: kVocabulary, kSlices.
#pragma once

namespace anywarp {

constexpr int kPerThread = (kVocabulary + kSlices * kThreads - 1) / (kSlices * kThreads);
static_assert(kSlices <= kThreads, "one block merges the slices, with a thread for each");

AW_DEVICE int token_of(int i) { return (block_x() * kPerThread + i) * kThreads + thread_index(); }

// Past the vocabulary's end, logits are -infinity.
AW_DEVICE void load_slice(float (&logits)[kPerThread], const float* rows) {
  const float* row = rows + i64(block_y()) * kVocabulary;
  AW_UNROLL
  for (int i = 0; i < kPerThread; ++i) logits[i] = token_of(i) < kVocabulary ? row[token_of(i)] : -infinity();
}

}  // namespace anywarp
