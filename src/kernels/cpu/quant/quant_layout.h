// How quantised weights are stored. Rows form panels and strips as in strips.h, and a panel is its spans in order:
//
//   scales       [16 rows] of the type's scale_dtype
//   mins         [16 rows] of float16, if the type has an offset
//   sub-scales   if the type has groups: those of the span and then its sub-mins, if any, as one run of fields
//   codes        for each chunk of 32 columns, a run of 32 fields
//
// A run of fields is cut into bit planes, low bits first: 2 bits are one plane, 3 are 2 + 1, 4 are one, 5 are 4 + 1,
// 6 are 4 + 2, and 8 are one. A plane is made of lines, [16 rows][4 bytes]. In a plane of w bits, field 4 * step + b
// of a row lies in line step * w / 8, in the row's byte b, from bit step * w % 8 on. So one shift and one mask give
// four consecutive columns of many rows, which is what an int8 dot product takes, and no sum crosses lanes.
//
// FP8 is multiplied as floats, so its chunks are [32 columns][16 rows] instead.
//
// With a codebook, each of a chunk's words is a line. The span's sub-scales are then its chunks' extra bytes, as fields
// of 8 bits: the first byte of each chunk, then the second, and so on.
#pragma once

#include <cstdint>

#include "core/quant.h"
#include "kernels/cpu/gemm/panel.h"

namespace anywarp::cpu {

constexpr int kStepCols = 4;
constexpr int kChunkSteps = kQuantChunk / kStepCols;
constexpr int kGroupedSpan = 256;  // the span of every type that has groups; a row's one scale is repeated for each

// The planes of a run of `kCount` fields.
template <int kBits, int kCount = kQuantChunk>
struct Planes {
  static constexpr int kLowBits = kBits == 8 ? 8 : kBits >= 4 ? 4 : 2;
  static constexpr int kHighBits = kBits - kLowBits;
  static constexpr int kSteps = kCount / kStepCols;
  static constexpr int kHighOffset = kSteps * kLowBits / 8 * kLineBytes;
  static constexpr int kBytes = kSteps * kBits / 8 * kLineBytes;
  static constexpr uint32_t kLowMask = 0x01010101U * ((1U << kLowBits) - 1);  // of each byte of a word
  static constexpr uint32_t kHighMask = 0x01010101U * ((1U << kHighBits) - 1);
};

// What a span holds beside its scale and min.
enum class SubScales {
  kNone,
  kBytesOf16,    // signed bytes, for groups of 16
  kBytesOf32,    // for groups of 32
  kNibblesOf16,  // with sub-mins, 4 bits each
  kSixBitsOf32,  // with sub-mins, 6 bits each
  kFp8Of16,
  kOfCodebook
};

// What a code is, and whether 16 columns share a sub-scale or a chunk or more do.
enum class Codes {
  k2BitsOf16,
  k3BitsOf16,
  k4Bits,
  k5Bits,
  k6BitsOf16,
  k8Bits,
  k2Bits,
  kIq4,
  kFp4,
  kFp4Of16,
  kCodebook,  // the first of those in codebooks::kAll
  kFp8 = kCodebook + codebooks::kAll.size()
};

struct SpanLayout {
  SubScales sub_scales;
  Codes codes;
  DType scale_dtype;
  Offset offset;
  int zero;
  int64_t chunks;  // a row's last span may have fewer
  // In bytes from the span's start.
  int64_t mins_at;
  int64_t sub_scales_at;
  int64_t codes_at;
  int64_t chunk_bytes;
  int64_t bytes;
};

// Refuses a type that no kernel decodes.
SpanLayout span_layout(const QuantType& type);

int64_t panel_bytes(const SpanLayout& span, int64_t cols);

}  // namespace anywarp::cpu
