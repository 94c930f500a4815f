#include "formats/packed/layouts.h"

#include <algorithm>

#include "core/math.h"

namespace anywarp::packed {

namespace {

// Rows first, first + step, and so on.
template <class T>
Parts::Reader<T> every(Parts::Reader<T> read, int64_t row_size, int64_t first, int64_t step) {
  if (!read) return read;
  return [=](int64_t start, int64_t count, T* out) {
    const int64_t run = step == 1 ? count : 1;
    for (int64_t row = 0; row < count; row += run) read(first + (start + row) * step, run, out + row * row_size);
  };
}

Parts parts_of(const Module& module) {
  const Method method = module.scheme.method;
  if (method == Method::kGptq) return gptq_parts(module);
  if (method == Method::kAwq) return awq_parts(module);
  if (module.has("blocks")) return fp4_parts(module, "blocks");
  if (module.has("weight_packed"))
    return module.type_of("weight_packed") == "U8" ? fp4_parts(module, "weight_packed") : packed_integer_parts(module);
  if (module.type_of("weight") == "F8_E4M3") return fp8_parts(module);
  if (module.type_of("weight") == "U8" || holds_exponents(module.type_of(module.scales_part())))
    return fp4_parts(module, "weight");
  if (method == Method::kFp8) module.take("weight").expect_type("F8_E4M3");
  const bool halved = module.take("weight").shape == std::vector{module.rows, module.cols / 2};
  return method == Method::kSlimQuant && halved ? nibble_integer_parts(module) : byte_integer_parts(module);
}

}  // namespace

// A stack is a parameter, not a module. So its codes have its bare name, and most tools add to that without a dot.
std::string Place::name_of(const TensorIndex& tensors, std::string_view part) const {
  constexpr std::string_view kWeight = "weight";
  std::string usual = format("{}.{}", name, part);
  // The shards of a table may share a scale, which lies beside them.
  if (const size_t shard = name.rfind(".shard_"); shard != std::string::npos && !tensors.has(usual)) {
    if (std::string shared = format("{}.{}", name.substr(0, shard), part); tensors.has(shared)) return shared;
  }
  if (members == 0 || tensors.has(usual)) return usual;
  return part.starts_with(kWeight) ? name + std::string(part.substr(kWeight.size())) : format("{}_{}", name, part);
}

std::string_view Module::type_of(std::string_view part) const {
  const auto found = tensors.all().find(place.name_of(tensors, part));
  return found == tensors.all().end() ? std::string_view() : found->second.type;
}

const IndexedTensor& Module::take(std::string_view part) const {
  const std::string name = place.name_of(tensors, part);
  return place.members == 0 ? tensors.take(name) : tensors.take_member(name, place.member, place.members);
}

std::string_view Module::scales_part() const {
  for (const std::string_view part : {"weight_scale_inv", "weight_scale", "scale", "scales"})
    if (has(part)) return part;
  return "weight_scale";
}

bool uses_type(std::string_view type) {
  return type == "I32" || type == "I64" || type == "I8" || type == "F8_E4M3" || holds_exponents(type);
}

bool is_stored(const Scheme& scheme, const TensorIndex& tensors, const Place& place) {
  if (!scheme.is_quantized()) return false;
  const auto has = [&](std::string_view part) { return tensors.has(place.name_of(tensors, part)); };
  if (scheme.method == Method::kGptq || scheme.method == Method::kAwq) return has("qweight");
  if (scheme.method == Method::kCompressedTensors && has("weight_packed")) return true;
  if (scheme.method == Method::kMxfp4 && has("blocks")) return true;
  if (!has("weight")) return false;
  const std::string& type = tensors.all().at(place.name_of(tensors, "weight")).type;
  return type == "F8_E4M3" || type == "I8" || type == "U8";
}

Matrix open_matrix(const Module& module) { return Matrix(parts_of(module)); }

// The gate's rows come first, but in a tensor of MXFP4 blocks the two halves take turns.
Matrix open_half(const Module& module, bool up) {
  Parts parts = parts_of(module);
  parts.rows /= 2;
  const int64_t step = module.has("blocks") ? 2 : 1;
  const int64_t first = !up ? 0 : step == 2 ? 1 : parts.rows;
  parts.codes = every(parts.codes, parts.cols, first, step);
  parts.scales = every(parts.scales, parts.groups, first, step);
  parts.zero_points = every(parts.zero_points, parts.groups, first, step);
  if (parts.sub_scales) parts.sub_scales = every(parts.sub_scales, parts.cols / parts.type.group, first, step);
  return Matrix(std::move(parts));
}

std::vector<uint8_t> read_lines(const IndexedTensor& tensor, int64_t line_bytes, int64_t first, int64_t end) {
  std::vector<uint8_t> lines((end - first) * line_bytes);
  tensor.file->read(tensor.offset + first * line_bytes, std::ssize(lines), lines.data());
  return lines;
}

Parts::Reader<uint8_t> nibble_reader(const IndexedTensor& codes, int64_t cols) {
  return [&codes, cols](int64_t first, int64_t count, uint8_t* out) {
    std::vector<uint8_t> bytes = read_lines(codes, cols / 2, first, first + count);
    bytes.resize(round_up(std::ssize(bytes), 4));
    unpack_line(bytes.data(), 1, 4, count * cols, out);
  };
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
