#include "core/quant.h"

namespace anywarp {
namespace {

float e4m3_to_float(uint8_t code) { return 256 * float16_to_float((code & 0x80) << 8 | (code & 0x7f) << 7); }

float sub_scale_of(const QuantRows& rows, int64_t group) {
  if (rows.type.group == 0) return 1;
  const int8_t stored = rows.sub_scales[group];
  return rows.type.fp8_sub_scales ? e4m3_to_float(stored) : static_cast<float>(stored);
}

}  // namespace

void QuantRows::reshape(const QuantType& of, int64_t row_count, int64_t col_count) {
  type = of;
  rows = row_count;
  cols = col_count;
  const bool has_codes = type.codebook == nullptr;
  codes.resize(has_codes ? rows * cols : 0);
  chunks.resize(has_codes ? 0 : rows * cols / kQuantChunk);
  scales.resize(rows * spans());
  mins.resize(type.offset == Offset::kNone ? 0 : rows * spans());
  sub_scales.resize(has_codes ? rows * groups() : 0);
  sub_mins.resize(type.offset == Offset::kSubMin ? rows * groups() : 0);
}

float level_of(const QuantType& type, uint8_t code) {
  switch (type.levels) {
    case Levels::kLinear: return static_cast<float>(code - type.zero);
    case Levels::kIq4: return kIq4Levels[code % 16];
    case Levels::kFp4: return kFp4Levels[code % 16];
    case Levels::kFp8: return e4m3_to_float(code);
  }
  return 0;
}

void dequantize(const QuantRows& rows, float* out) {
  const QuantType& type = rows.type;
  if (type.codebook != nullptr) {
    for (int64_t at = 0; at < rows.rows * rows.cols; at += kQuantChunk)
      dequantize(*type.codebook, rows.chunks[at / kQuantChunk], rows.scales[at / type.span], out + at);
    return;
  }
  std::array<float, 256> levels{};
  for (int code = 0; code < 1 << type.bits; ++code) levels[code] = level_of(type, code);
  const int run = type.group > 0 ? type.group : kQuantChunk;
  for (int64_t row = 0; row < rows.rows; ++row) {
    for (int64_t col = 0; col < rows.cols; col += run) {
      const int64_t span = row * rows.spans() + col / type.span;
      const int64_t group = row * rows.groups() + col / run;
      const float scale = rows.scales[span] * sub_scale_of(rows, group);
      float offset = type.offset == Offset::kNone ? 0 : rows.mins[span];
      if (type.offset == Offset::kSubMin) offset *= static_cast<float>(rows.sub_mins[group]);
      if (type.offset == Offset::kZeroPoint) offset *= scale;
      for (int64_t i = row * rows.cols + col; i < row * rows.cols + col + run; ++i)
        out[i] = scale * levels[rows.codes[i]] - offset;
    }
  }
}

}  // namespace anywarp
