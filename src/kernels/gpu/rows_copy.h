// Copying a block of rows into shared memory, in the padded layout that tile.h multiplies.
#pragma once

#include "kernels/gpu/tile.h"

namespace anywarp {

// Calls visit(turn, row, col) for each of this thread's Vectors of a block of rows.
template <int kBlockThreads, int kRowCount, int kLength, class T, class Visit>
AW_DEVICE void for_own_vectors(Visit visit) {
  constexpr int kPerVector = sizeof(Vector) / sizeof(T);
  constexpr int kPerRow = kLength / kPerVector;
  constexpr int kVectors = kRowCount * kPerRow;
  constexpr bool kWholeRows = kBlockThreads % kPerRow == 0;  // then a thread stays in one column, known at once
  AW_UNROLL
  for (int first = 0; first < kVectors; first += kBlockThreads) {
    const u32 index = kWholeRows ? thread_index() : first + thread_index();
    const int row = int(index / kPerRow) + (kWholeRows ? first / kPerRow : 0);
    const int col = int(index % kPerRow) * kPerVector;
    if (first + kBlockThreads <= kVectors || row < kRowCount) visit(first / kBlockThreads, row, col);
  }
}

// The whole block copies kRowCount rows of kLength. Without asynchronous copies they wait in registers between start()
// and finish(), so the loads overlap whatever is computed in between, and only finish() writes to `to`.
template <int kBlockThreads, int kRowCount, int kLength, class T>
struct RowsCopy {
  Vector held[AW_USE_ASYNC_COPY ? 1 : divide_up(kRowCount * kLength * sizeof(T) / sizeof(Vector), kBlockThreads)];

  // source(row, col) gives an element's address and valid(row, col) whether it exists. The others become zero.
  template <class Source, class Valid>
  AW_DEVICE void start(T* to, Source source, Valid valid) {
    for_own_vectors<kBlockThreads, kRowCount, kLength, T>([&](int turn, int row, int col) {
      if constexpr (AW_USE_ASYNC_COPY) {
        copy_async(to + row * kPitch<T, kLength> + col, source(row, col), valid(row, col));
      } else {
        held[turn] = load_or_zero(source(row, col), valid(row, col));
      }
    });
    keep_order();
  }

  AW_DEVICE void finish(T* to) const {
    keep_order();
    if constexpr (!AW_USE_ASYNC_COPY)
      for_own_vectors<kBlockThreads, kRowCount, kLength, T>(
          [&](int turn, int row, int col) { store_vector(to + row * kPitch<T, kLength> + col, held[turn]); });
  }
};

// A RowsCopy with nothing between its two halves.
template <int kBlockThreads, int kRowCount, int kLength, class T, class Source, class Valid>
AW_DEVICE void copy_rows_async(T* to, Source source, Valid valid) {
  RowsCopy<kBlockThreads, kRowCount, kLength, T> copy;
  copy.start(to, source, valid);
  copy.finish(to);
}

}  // namespace anywarp
