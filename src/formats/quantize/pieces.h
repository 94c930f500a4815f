// The tensors of a GGUF file that is to be written, and the pieces that fill them. A tensor has several pieces if it
// stacks a layer's experts, or fuses two projections.
#pragma once

#include "formats/quantize/write_gguf.h"

namespace anywarp::gguf {

struct Piece {
  size_t entry = 0;
  int64_t first_row = 0;  // in that tensor
  int64_t rows = 0;
  int64_t cols = 0;                                                    // 1 in a vector
  int64_t row_unit = 1;                                                // reads begin and end at multiples of this
  std::function<void(int64_t first, int64_t count, float* out)> read;  // not yet quantised. Safe from many threads
  const StoredTensor* kept = nullptr;  // if set, its rows are quantised already, and are written as they are
};

struct Contents {
  Keys keys;
  std::vector<TensorEntry> entries;
  std::vector<Piece> pieces;
};

// Of the tensors that were expected of `checkpoint`, and of the description's tables.
Contents lay_out(const QuantizingCheckpoint& checkpoint, const Description& description);

}  // namespace anywarp::gguf
