#pragma once

#include "core/quant.h"
#include "device/gpu/kernel.h"

namespace anywarp::ops {

// How a GPU keeps a quantised row, which kernels/gpu/quant/packed.h decodes. It has four parts, each in the order of
// its chunks of 32 columns:
//   low     the codes' low 8, 4 or 2 bits. With w bits, byte i of word j holds columns 4 (8 j / w + n) + i,
//           for n = 0, 1, ..., from its lowest bits up, so that one shift and one mask give four columns as four bytes
//   high    their other 1 or 2 bits, if any, in the same way
//   subs    per group, a sub-scale and then a sub-min: a byte each, or a nibble each if a chunk has two of both
//   scales  per span, a scale and then a min
// With a codebook, `low` and `high` are the words of each CodebookChunk, and `subs` its extra bytes.
class PackedRows {
 public:
  PackedRows(const QuantType& type, int64_t cols);

  int64_t row_bytes() const { return row_bytes_; }  // a multiple of 16
  int low_bits() const { return low_bits_; }
  int words_per_chunk() const;     // in registers
  int64_t codebook_bytes() const;  // 0 if the type has none

  // For high, subs and scales: the bytes of whole Vectors that hold the plane's part of any run of `cols` columns that
  // starts at a multiple of `cols`.
  std::array<int64_t, 3> side_bytes(int64_t cols) const;

  // out: [rows.rows, row_bytes]
  void pack(const QuantRows& rows, std::byte* out) const;

  // Gives `kernel` the constants of packed.h.
  Kernel described(Kernel kernel) const;

 private:
  void pack_subs(const QuantRows& rows, int64_t row, uint8_t* out) const;
  void pack_chunks(const CodebookChunk* chunks, std::byte* out) const;

  QuantType type_;
  int64_t cols_;
  int low_bits_;
  int groups_;  // in a chunk
  int scale_count_;
  int64_t high_at_;
  int64_t subs_at_;
  int64_t scales_at_;
  int64_t row_bytes_;
};

}  // namespace anywarp::ops
