// The ways in which safetensors files store a quantised matrix.
#pragma once

#include <cstring>

#include "formats/packed/matrix.h"
#include "formats/packed/scheme.h"
#include "formats/packed/strip_cache.h"

namespace anywarp::packed {

// Where a layer's tensors lie. Each is a part of it, such as "weight_scale".
struct Place {
  std::string name;
  // If `members` is set, each tensor stacks that many experts along a first axis, and `member` is the one wanted.
  int64_t member = 0;
  int64_t members = 0;

  // The name of that part's tensor, or if there is none, the one that it would have.
  std::string name_of(const TensorIndex& tensors, std::string_view part) const;
};

// A layer whose weight is wanted as [rows, cols]. `tensors` and `strips` outlive what is made from it.
struct Module {
  const Scheme& scheme;
  TensorIndex& tensors;
  StripCache& strips;
  Place place;
  int64_t rows;
  int64_t cols;

  bool has(std::string_view part) const { return tensors.has(place.name_of(tensors, part)); }
  std::string_view type_of(std::string_view part) const;  // empty if it is absent
  const IndexedTensor& take(std::string_view part) const;
  std::string_view scales_part() const;  // tools have several names for it
};

// Whether some layout has tensors of this safetensors type, which is not a float's.
bool uses_type(std::string_view type);

// Whether the weight there is stored quantised.
bool is_stored(const Scheme& scheme, const TensorIndex& tensors, const Place& place);

// Both throw unless the tensors fit together. The second gives the gate or the up half of a module that has both.
Matrix open_matrix(const Module& module);
Matrix open_half(const Module& module, bool up);

// transposed.cpp
Parts gptq_parts(const Module& module);
Parts awq_parts(const Module& module);

// row_major.cpp
Parts packed_integer_parts(const Module& module);
Parts byte_integer_parts(const Module& module);
Parts nibble_integer_parts(const Module& module);
Parts fp8_parts(const Module& module);

// fp4.cpp
Parts fp4_parts(const Module& module, std::string_view codes_part);

// What the layouts share.

// Lines [first, end) of a tensor whose lines have `line_bytes`.
std::vector<uint8_t> read_lines(const IndexedTensor& tensor, int64_t line_bytes, int64_t first, int64_t end);

// Whether a tensor of scales holds e8m0: a byte that is the exponent of a power of two.
inline bool holds_exponents(std::string_view type) { return type == "U8" || type == "F8_E8M0"; }

// Everything but the type, the codes and the zero points. A scale is a float or e8m0, for the tensor, a block, a row
// or a row's group. Each is multiplied by `factor`.
Parts scaled_parts(const Module& module, const IndexedTensor& scales, float factor = 1);

// Of a tensor with two 4-bit codes in each byte, the first in its low bits.
Parts::Reader<uint8_t> nibble_reader(const IndexedTensor& codes, int64_t cols);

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
