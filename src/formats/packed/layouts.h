// The ways in which safetensors files store a quantised matrix.
#pragma once

#include <cstring>

#include "formats/packed/matrix.h"
#include "formats/packed/scheme.h"
#include "formats/packed/strip_cache.h"

namespace anywarp::packed {

// A layer whose weight is wanted as [rows, cols]. `tensors` and `strips` outlive what is made from it.
struct Module {
  const Scheme& scheme;
  TensorIndex& tensors;
  StripCache& strips;
  std::string name;
  int64_t rows;
  int64_t cols;

  bool has(const char* part) const { return tensors.has(name + '.' + part); }
  const IndexedTensor& take(const char* part) const { return tensors.take(name + '.' + part); }
};

// Whether some layout has tensors of this safetensors type, which is not a float's.
inline bool uses_type(std::string_view type) { return type == "I32" || type == "I64" || type == "F8_E4M3"; }

// Whether the module's weight is stored quantised.
bool is_stored(const Scheme& scheme, const TensorIndex& tensors, const std::string& module);

// Throws unless its tensors fit together.
Matrix open_matrix(const Module& module);

// transposed.cpp
Parts gptq_parts(const Module& module);
Parts awq_parts(const Module& module);

// row_major.cpp
Parts packed_integer_parts(const Module& module);
Parts fp8_parts(const Module& module);

// What the layouts share.

// 4 or 8, for an I32 tensor whose side `axis` packs `codes` codes.
int code_bits(const IndexedTensor& words, size_t axis, int64_t codes);

// An I32 tensor that gives each column's group. Empty if it is all -1, which stands for no reordering.
std::vector<int32_t> read_group_of(const IndexedTensor& tensor, int64_t cols, int64_t groups);

// The columns in each of the groups that `scales` has. `stated` is tried first, since it allows a short last one.
int64_t columns_in_group(const IndexedTensor& scales, int64_t cols, int64_t groups, int64_t stated);

// Writes the first `count` of the 4-bit codes in `word`, the lowest first, as bytes.
inline void spread_nibbles(uint32_t word, uint8_t* out, int64_t count = 8) {
  uint64_t bytes = word;
  bytes = (bytes | bytes << 16) & 0x0000ffff0000ffff;
  bytes = (bytes | bytes << 8) & 0x00ff00ff00ff00ff;
  bytes = (bytes | bytes << 4) & 0x0f0f0f0f0f0f0f0f;
  if (count >= 8) {
    std::memcpy(out, &bytes, 8);
  } else {
    std::memcpy(out, &bytes, count);
  }
}

inline uint32_t word_at(const uint8_t* words, int64_t index) {
  uint32_t word = 0;
  std::memcpy(&word, words + index * 4, 4);
  return word;
}

// Writes the codes of one line from words that lie `stride` words apart.
void unpack_line(const uint8_t* words, int64_t stride, int bits, int64_t count, uint8_t* out);

}  // namespace anywarp::packed
