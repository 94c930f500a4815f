// FP8, and the integers of compressed-tensors. Integer codes fill an int32 from its lowest bits up; they and their zero
// points are signed values stored with 2^(bits - 1) added.
//
//   FP8        weight [rows, cols], and weight_scale or weight_scale_inv. Both multiply
//   integers   weight_packed [rows, cols / per_word], weight_scale, weight_shape [2];
//              perhaps weight_zero_point [rows / per_word, groups] and weight_g_idx [cols]
#include <algorithm>

#include "core/math.h"
#include "formats/elements.h"
#include "formats/packed/layouts.h"

namespace anywarp::packed {
namespace {

// Lines [first, end) of a tensor whose lines have `line_bytes`.
std::vector<uint8_t> read_lines(const IndexedTensor& tensor, int64_t line_bytes, int64_t first, int64_t end) {
  std::vector<uint8_t> lines((end - first) * line_bytes);
  tensor.file->read(tensor.offset + first * line_bytes, std::ssize(lines), lines.data());
  return lines;
}

// Everything but the type, the codes and the zero points. A scale is for the tensor, a block, a row or a row's group.
Parts scaled_parts(const Module& module, const IndexedTensor& scales) {
  const DType dtype = scales.expect_floats();
  Parts parts{.rows = module.rows, .cols = module.cols, .group_columns = module.cols};
  const auto [block_rows, block_cols] = module.scheme.block.value_or(std::array{module.rows, module.cols});
  int64_t rows_to_a_scale = 1;
  if (scales.shape == std::vector{ceil_div(module.rows, block_rows), ceil_div(module.cols, block_cols)}) {
    rows_to_a_scale = block_rows;
    parts.groups = scales.shape[1];
    parts.group_columns = block_cols;
  } else if (scales.shape.size() < 2 && scales.bytes == size_of(dtype)) {
    rows_to_a_scale = module.rows;
  } else if (scales.shape.size() == 2 && scales.shape[0] == module.rows && scales.shape[1] > 0) {
    parts.groups = scales.shape[1];
    parts.group_columns = columns_in_group(scales, module.cols, parts.groups, 0);
  } else if (scales.shape != std::vector{module.rows}) {
    throw scales.mismatch(format("has shape [{}], which fits no tensor, block, row or group of a matrix [{}, {}]",
                                 join(scales.shape), module.rows, module.cols));
  }
  if (module.has("weight_g_idx"))
    parts.group_of = read_group_of(module.take("weight_g_idx"), module.cols, parts.groups);

  parts.scales = [=, &scales, groups = parts.groups](int64_t first, int64_t count, float* out) {
    const int64_t line_bytes = groups * size_of(dtype);
    const int64_t start = first / rows_to_a_scale;
    const auto lines = read_lines(scales, line_bytes, start, ceil_div(first + count, rows_to_a_scale));
    for (int64_t row = 0; row < count; ++row)
      convert(out + row * groups, DType::kFloat32, &lines[((first + row) / rows_to_a_scale - start) * line_bytes],
              dtype, groups);
    check_scales({out, out + count * groups}, scales.name, *scales.file);
  };
  return parts;
}

// Padding hides the last few columns from the shape of the codes.
void check_stated_shape(const Module& module) {
  if (!module.has("weight_shape")) return;
  const IndexedTensor& stated = module.take("weight_shape");
  stated.expect_shape({2});
  if (stated.type != "I32") stated.expect_type("I64");
  std::array<int64_t, 2> sides{};
  for (int i = 0; i < 2; ++i) stated.file->read(stated.offset + i * stated.bytes / 2, stated.bytes / 2, &sides[i]);
  if (sides != std::array{module.rows, module.cols})
    throw stated.mismatch(
        format("holds [{}], but config.json calls for [{}, {}]", join(sides), module.rows, module.cols));
}

Parts::Reader<float> zero_point_reader(const Module& module, int bits, int64_t groups) {
  const auto stored = module.tensors.all().find(module.name + ".weight_zero_point");
  const bool packed = stored != module.tensors.all().end() && stored->second.type == "I32";
  if (!packed && !module.scheme.needs_zero_points)
    return [=](int64_t /*first*/, int64_t count, float* out) {
      std::fill_n(out, count * groups, static_cast<float>(1 << (bits - 1)));
    };

  const IndexedTensor& zeros = module.take("weight_zero_point");
  const int64_t per_word = 32 / bits;
  zeros.expect_type("I32");
  zeros.expect_shape({ceil_div(module.rows, per_word), groups});
  return [=, &zeros](int64_t first, int64_t count, float* out) {
    const int64_t start = first / per_word;
    const std::vector<uint8_t> words = read_lines(zeros, groups * 4, start, ceil_div(first + count, per_word));
    for (int64_t row = first; row < first + count; ++row) {
      const uint8_t* const line = &words[(row / per_word - start) * groups * 4];
      const int64_t shift = row % per_word * bits;
      for (int64_t group = 0; group < groups; ++group)
        *out++ = static_cast<float>(word_at(line, group) >> shift & ((1U << bits) - 1));
    }
  };
}

// e4m3 has no infinities, and one NaN of each sign.
bool holds_nan(const uint8_t* codes, int64_t count) {
  return std::memchr(codes, 0x7f, count) != nullptr || std::memchr(codes, 0xff, count) != nullptr;
}

}  // namespace

Parts packed_integer_parts(const Module& module) {
  const IndexedTensor& codes = module.take("weight_packed");
  const IndexedTensor& scales = module.take("weight_scale");
  check_stated_shape(module);
  const int bits = code_bits(codes, 1, module.cols);
  codes.expect_shape({module.rows, codes.shape[1]});
  Parts parts = scaled_parts(module, scales);
  parts.type = quant::integers(bits, 0, scales.expect_floats());
  parts.zero_points = zero_point_reader(module, bits, parts.groups);
  parts.codes = [&codes, bits, cols = module.cols](int64_t first, int64_t count, uint8_t* out) {
    const int64_t line_bytes = codes.shape[1] * 4;
    const std::vector<uint8_t> words = read_lines(codes, line_bytes, first, first + count);
    for (int64_t row = 0; row < count; ++row) unpack_line(&words[row * line_bytes], 1, bits, cols, out + row * cols);
  };
  return parts;
}

Parts fp8_parts(const Module& module) {
  const IndexedTensor& codes = module.take("weight");
  codes.expect_shape({module.rows, module.cols});
  Parts parts = scaled_parts(module, module.take(module.has("weight_scale_inv") ? "weight_scale_inv" : "weight_scale"));
  parts.type = quant::fp8(0);
  parts.codes = [&codes, cols = module.cols](int64_t first, int64_t count, uint8_t* out) {
    codes.file->read(codes.offset + first * cols, count * cols, out);
    if (holds_nan(out, count * cols))
      throw Error(Status::kBadModel, "Tensor {} in {} holds NaN. Download the file again, or quantise the model again.",
                  codes.name, codes.file->name());
  };
  return parts;
}

}  // namespace anywarp::packed
