// The one form that every quantised weight takes between a file and a device. Nothing is lost on the way to it:
//
//   weight = scale * sub_scale * level(code) - offset
//
// A file format only has to say how its bytes give these parts, and a device only how it stores them. The
// types that have a codebook keep their levels and sub-scales as core/codebook.h describes.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "core/codebook.h"
#include "core/dtype.h"

namespace anywarp {

constexpr int kWholeRow = 1 << 30;  // as a span

enum class Levels {
  kLinear,  // code - zero
  kIq4,     // kIq4Levels[code]
  kFp4,     // kFp4Levels[code]
  kFp8      // the code is a float8 e4m3, and never its NaN
};

enum class Offset {
  kNone,
  kMin,       // min
  kSubMin,    // min * sub_min
  kZeroPoint  // min * scale, where min is an integer
};

inline constexpr std::array<int8_t, 16> kIq4Levels = {-127, -104, -83, -65, -49, -35, -22, -10,
                                                      1,    13,   25,  38,  53,  69,  89,  113};
inline constexpr std::array<int8_t, 16> kFp4Levels = {0, 1,  2,  3,  4,  6,  8,  12,
                                                      0, -1, -2, -3, -4, -6, -8, -12};  // twice e2m1

struct QuantType {
  std::string_view name;
  int bits = 4;  // of a code: 2 to 6, or 8. With a codebook, the words of a chunk
  Levels levels = Levels::kLinear;
  int zero = 0;
  int span = kQuantChunk;  // columns to a scale and a min: a multiple of kQuantChunk. A row's last span may be short
  int group = 0;           // columns to a sub-scale and a sub-min: 16 or 32; 0 if there are none
  Offset offset = Offset::kNone;
  DType scale_dtype = DType::kFloat16;  // holds every scale and min exactly
  bool fp8_sub_scales = false;          // each is a float8 e4m3 without a sign, 0 to 127, instead of an integer
  const Codebook* codebook = nullptr;
  bool int8_tokens = false;  // the checkpoint was made for activations in int8, with one scale for each token
  bool fp8_tokens = false;   // the same in FP8

  // A row, and a rank's part of one, has a multiple of this many columns.
  constexpr int column_unit() const { return group > 0 && !fp8_sub_scales ? span : kQuantChunk; }

  bool operator==(const QuantType&) const = default;
};

namespace quant {

// GGUF's. Q2_K's sub-scales and sub-mins are 0 to 15, and those of Q4_K and Q5_K 0 to 63.
constexpr QuantType kQ8_0{.name = "Q8_0", .bits = 8, .zero = 128};
constexpr QuantType kQ4_0{.name = "Q4_0", .bits = 4, .zero = 8};
constexpr QuantType kQ4_1{.name = "Q4_1", .bits = 4, .offset = Offset::kMin};
constexpr QuantType kQ5_0{.name = "Q5_0", .bits = 5, .zero = 16};
constexpr QuantType kQ5_1{.name = "Q5_1", .bits = 5, .offset = Offset::kMin};
constexpr QuantType kQ2_K{.name = "Q2_K", .bits = 2, .span = 256, .group = 16, .offset = Offset::kSubMin};
constexpr QuantType kQ3_K{.name = "Q3_K", .bits = 3, .zero = 4, .span = 256, .group = 16};
constexpr QuantType kQ4_K{.name = "Q4_K", .bits = 4, .span = 256, .group = 32, .offset = Offset::kSubMin};
constexpr QuantType kQ5_K{.name = "Q5_K", .bits = 5, .span = 256, .group = 32, .offset = Offset::kSubMin};
constexpr QuantType kQ6_K{.name = "Q6_K", .bits = 6, .zero = 32, .span = 256, .group = 16};
constexpr QuantType kIq4Nl{.name = "IQ4_NL", .levels = Levels::kIq4};
constexpr QuantType kIq4Xs{.name = "IQ4_XS", .levels = Levels::kIq4, .span = 256, .group = 32};
constexpr QuantType kMxfp4{.name = "MXFP4", .levels = Levels::kFp4, .scale_dtype = DType::kBFloat16};
constexpr QuantType kQ2_0{.name = "Q2_0", .bits = 2, .zero = 1, .span = 64};

// Each row has one scale: half of its tensor's, since the levels are doubled. The span may be any that covers a row.
constexpr QuantType kNvfp4{.name = "NVFP4",
                           .levels = Levels::kFp4,
                           .span = kWholeRow,
                           .group = 16,
                           .scale_dtype = DType::kFloat32,
                           .fp8_sub_scales = true};

constexpr QuantType with_codebook(std::string_view name, const Codebook& codebook) {
  return {.name = name,
          .bits = codebook.words(),
          .span = 256,
          .group = kQuantChunk / codebook.groups,
          .codebook = &codebook};
}

constexpr QuantType kIq1S = with_codebook("IQ1_S", codebooks::kIq1S);
constexpr QuantType kIq1M = with_codebook("IQ1_M", codebooks::kIq1M);
constexpr QuantType kIq2Xxs = with_codebook("IQ2_XXS", codebooks::kIq2Xxs);
constexpr QuantType kIq2Xs = with_codebook("IQ2_XS", codebooks::kIq2Xs);
constexpr QuantType kIq2S = with_codebook("IQ2_S", codebooks::kIq2S);
constexpr QuantType kIq3Xxs = with_codebook("IQ3_XXS", codebooks::kIq3Xxs);
constexpr QuantType kIq3S = with_codebook("IQ3_S", codebooks::kIq3S);

// GPTQ, AWQ and compressed-tensors' integers, of 4 or 8 bits. Zero points are 0 to 2^bits.
constexpr QuantType integers(int bits, int span, DType scale_dtype) {
  return {.name = bits == 4 ? "INT4" : "INT8",
          .bits = bits,
          .span = span,
          .offset = Offset::kZeroPoint,
          .scale_dtype = scale_dtype};
}

// A scale for a whole tensor, channel or block is repeated for each row and span.
constexpr QuantType fp8(int span) {
  return {.name = "FP8", .bits = 8, .levels = Levels::kFp8, .span = span, .scale_dtype = DType::kFloat32};
}

}  // namespace quant

// Rows in that form, each part row-major and unpacked. A part that the type lacks is empty.
struct QuantRows {
  QuantRows() = default;
  QuantRows(const QuantType& of, int64_t row_count, int64_t col_count) { reshape(of, row_count, col_count); }

  // Keeps the memory that it has, with any content.
  void reshape(const QuantType& of, int64_t row_count, int64_t col_count);

  int64_t spans() const { return (cols + type.span - 1) / type.span; }  // in a row
  int64_t groups() const { return type.group == 0 ? 0 : cols / type.group; }

  QuantType type;
  int64_t rows = 0;
  int64_t cols = 0;
  std::vector<uint8_t> codes;         // [rows, cols]
  std::vector<float> scales;          // [rows, spans]
  std::vector<float> mins;            // [rows, spans]
  std::vector<int8_t> sub_scales;     // [rows, groups]
  std::vector<uint8_t> sub_mins;      // [rows, groups]
  std::vector<CodebookChunk> chunks;  // [rows, cols / kQuantChunk]: with a codebook, in place of codes and sub-scales
};

float level_of(const QuantType& type, uint8_t code);

// out: [rows, cols]
void dequantize(const QuantRows& rows, float* out);

}  // namespace anywarp
