#include "core/quant.h"

namespace anywarp {

void QuantRows::reshape(const QuantType& of, int64_t row_count, int64_t col_count) {
  type = of;
  rows = row_count;
  cols = col_count;
  codes.resize(rows * cols);
  scales.resize(rows * spans());
  mins.resize(type.offset == Offset::kNone ? 0 : rows * spans());
  sub_scales.resize(rows * groups());
  sub_mins.resize(type.offset == Offset::kSubMin ? rows * groups() : 0);
}

float level_of(const QuantType& type, uint8_t code) {
  switch (type.levels) {
    case Levels::kLinear: return static_cast<float>(code - type.zero);
    case Levels::kIq4: return kIq4Levels[code % 16];
    case Levels::kFp4: return kFp4Levels[code % 16];
    case Levels::kFp8: return 256 * float16_to_float((code & 0x80) << 8 | (code & 0x7f) << 7);
  }
  return 0;
}

void dequantize(const QuantRows& rows, float* out) {
  const QuantType& type = rows.type;
  std::array<float, 256> levels{};
  for (int code = 0; code < 1 << type.bits; ++code) levels[code] = level_of(type, code);
  const int run = type.group > 0 ? type.group : kQuantChunk;
  for (int64_t row = 0; row < rows.rows; ++row) {
    for (int64_t col = 0; col < rows.cols; col += run) {
      const int64_t span = row * rows.spans() + col / type.span;
      const int64_t group = row * rows.groups() + col / run;
      const float scale = rows.scales[span] * (type.group > 0 ? static_cast<float>(rows.sub_scales[group]) : 1);
      float offset = type.offset == Offset::kNone ? 0 : rows.mins[span];
      if (type.offset == Offset::kSubMin) offset *= static_cast<float>(rows.sub_mins[group]);
      if (type.offset == Offset::kZeroPoint) offset *= scale;
      for (int64_t i = row * rows.cols + col; i < row * rows.cols + col + run; ++i)
        out[i] = scale * levels[rows.codes[i]] - offset;
    }
  }
}

}  // namespace anywarp
