#include "formats/packed/layouts.h"

#include <algorithm>

#include "core/math.h"

namespace anywarp::packed {

bool is_stored(const Scheme& scheme, const TensorIndex& tensors, const std::string& module) {
  if (!scheme.is_quantized()) return false;
  if (scheme.method == Method::kGptq || scheme.method == Method::kAwq) return tensors.has(module + ".qweight");
  if (scheme.method == Method::kCompressedTensors && tensors.has(module + ".weight_packed")) return true;
  const auto weight = tensors.all().find(module + ".weight");
  return weight != tensors.all().end() && weight->second.type == "F8_E4M3";
}

Matrix open_matrix(const Module& module) {
  if (module.scheme.method == Method::kGptq) return Matrix(gptq_parts(module));
  if (module.scheme.method == Method::kAwq) return Matrix(awq_parts(module));
  const bool integers = module.scheme.method == Method::kCompressedTensors && module.has("weight_packed");
  return Matrix(integers ? packed_integer_parts(module) : fp8_parts(module));
}

int code_bits(const IndexedTensor& words, size_t axis, int64_t codes) {
  words.expect_type("I32");
  for (const int bits : {4, 8})
    if (words.shape.size() == 2 && words.shape[axis] == ceil_div(codes * bits, 32)) return bits;
  throw words.mismatch(format("has shape [{}], which does not pack {} columns at 4 or 8 bits, the supported widths",
                              join(words.shape), codes));
}

std::vector<int32_t> read_group_of(const IndexedTensor& tensor, int64_t cols, int64_t groups) {
  tensor.expect_type("I32");
  tensor.expect_shape({cols});
  std::vector<int32_t> group_of(cols);
  tensor.file->read(tensor.offset, tensor.bytes, group_of.data());
  if (std::ranges::count(group_of, -1) == cols) return {};
  for (const int32_t group : group_of)
    if (group < 0 || group >= groups) throw tensor.mismatch(format("names group {}, but there are {}", group, groups));
  return group_of;
}

int64_t columns_in_group(const IndexedTensor& scales, int64_t cols, int64_t groups, int64_t stated) {
  if (stated > 0 && ceil_div(cols, stated) == groups) return stated;
  if (cols % groups == 0) return cols / groups;
  throw scales.mismatch(format("has {} groups, which do not divide {} columns", groups, cols));
}

void unpack_line(const uint8_t* words, int64_t stride, int bits, int64_t count, uint8_t* out) {
  const int64_t per_word = 32 / bits;
  const int64_t whole = count / per_word;
  const int64_t rest = count % per_word;
  if (bits == 4) {
    for (int64_t i = 0; i < whole; ++i) spread_nibbles(word_at(words, i * stride), out + i * 8);
    if (rest > 0) spread_nibbles(word_at(words, whole * stride), out + whole * 8, rest);
  } else {
    for (int64_t i = 0; i < whole; ++i) std::memcpy(out + i * 4, words + i * stride * 4, 4);
    if (rest > 0) std::memcpy(out + whole * 4, words + whole * stride * 4, rest);
  }
}

}  // namespace anywarp::packed
