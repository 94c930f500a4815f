// FP8 and integers, stored row by row. Every kind of scale multiplies, even the one named weight_scale_inv.
//
//   FP8       weight [rows, cols], and scales
//   bytes     weight [rows, cols] of int8, and scales; perhaps weight_zero_point, of int8 and shaped as the scales
//   nibbles   weight [rows, cols / 2] of int8, and scales. SlimQuant's kernels take each code as the high half of a
//             byte, so its scales are a sixteenth of the step. The first column is in the high bits
//   packed    weight_packed [rows, cols / per_word], weight_scale, weight_shape [2]; perhaps weight_zero_point
//             [rows / per_word, groups] and weight_g_idx [cols]. Codes fill an int32 from its lowest bits up; they
//             and their zero points are signed values stored with 2^(bits - 1) added
#include <algorithm>

#include "core/math.h"
#include "formats/packed/layouts.h"

namespace anywarp::packed {
namespace {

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
  if (module.type_of("weight_zero_point") != "I32" && !module.scheme.needs_zero_points)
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

// Adds 2^(bits - 1) to signed bytes. Throws if one does not fit `bits`.
void make_unsigned(std::span<uint8_t> bytes, int bits, const IndexedTensor& tensor) {
  uint8_t seen = 0;
  for (uint8_t& byte : bytes) seen |= byte += 1 << (bits - 1);
  if (seen >> bits != 0) throw tensor.mismatch(format("holds a value that does not fit {} bits", bits));
}

Parts::Reader<float> byte_zero_point_reader(const Module& module, const IndexedTensor& scales, int64_t groups) {
  const IndexedTensor& zeros = module.take("weight_zero_point");
  zeros.expect_type("I8");
  zeros.expect_shape(scales.shape);
  const bool shared = zeros.bytes == 1;
  if (!shared && zeros.bytes != module.rows * groups)
    throw Error(Status::kUnsupported,
                "Tensor {} in {} has zero points for blocks, which are not supported. Use a symmetric quantisation of "
                "the model.",
                zeros.name, zeros.file->name());
  return [=, &zeros, bits = module.scheme.byte_code_bits](int64_t first, int64_t count, float* out) {
    std::vector<uint8_t> points = shared ? read_lines(zeros, 1, 0, 1) : read_lines(zeros, groups, first, first + count);
    make_unsigned(points, bits, zeros);
    for (int64_t i = 0; i < count * groups; ++i) out[i] = points[shared ? 0 : i];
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

Parts byte_integer_parts(const Module& module) {
  const IndexedTensor& codes = module.take("weight");
  const IndexedTensor& scales = module.take(module.scales_part());
  codes.expect_shape({module.rows, module.cols});
  const Scheme& scheme = module.scheme;
  const int bits = scheme.byte_code_bits;
  Parts parts = scaled_parts(module, scales);
  parts.type = symmetric_integers(bits, 0, scales.expect_floats());
  parts.type.int8_tokens = scheme.int8_tokens;
  if (scheme.some_have_zero_points && (scheme.needs_zero_points || module.has("weight_zero_point"))) {
    parts.type = quant::integers(bits, 0, scales.expect_floats());
    parts.zero_points = byte_zero_point_reader(module, scales, parts.groups);
  }
  parts.codes = [&codes, bits, cols = module.cols](int64_t first, int64_t count, uint8_t* out) {
    codes.file->read(codes.offset + first * cols, count * cols, out);
    make_unsigned({out, out + count * cols}, bits, codes);
  };
  return parts;
}

Parts nibble_integer_parts(const Module& module) {
  const IndexedTensor& codes = module.take("weight");
  if (module.cols % 2 != 0) throw codes.mismatch(format("cannot pack {} columns in pairs", module.cols));
  Parts parts = scaled_parts(module, module.take(module.scales_part()), /*factor=*/16);
  parts.type = symmetric_integers(4, 0, DType::kFloat32);
  parts.type.int8_tokens = module.scheme.int8_tokens;
  parts.codes = [&codes, cols = module.cols](int64_t first, int64_t count, uint8_t* out) {
    for (const uint8_t pair : read_lines(codes, cols / 2, first, first + count)) {
      *out++ = (pair >> 4) ^ 8;
      *out++ = (pair & 15) ^ 8;
    }
  };
  return parts;
}

Parts fp8_parts(const Module& module) {
  const IndexedTensor& codes = module.take("weight");
  codes.expect_shape({module.rows, module.cols});
  Parts parts = scaled_parts(module, module.take(module.scales_part()));
  parts.type = quant::fp8(0);
  parts.type.fp8_tokens = module.scheme.fp8_tokens;
  parts.codes = [&codes, cols = module.cols](int64_t first, int64_t count, uint8_t* out) {
    codes.file->read(codes.offset + first * cols, count * cols, out);
    if (holds_nan(out, count * cols))
      throw Error(Status::kBadModel, "Tensor {} in {} holds NaN. Download the file again, or quantise the model again.",
                  codes.name, codes.file->name());
  };
  return parts;
}

}  // namespace anywarp::packed
