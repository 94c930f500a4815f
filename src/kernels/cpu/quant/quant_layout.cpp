#include "kernels/cpu/quant/quant_layout.h"

#include <algorithm>

#include "core/error.h"
#include "core/math.h"

namespace anywarp::cpu {
namespace {

Codes codes_of(const QuantType& type) {
  if (type.codebook != nullptr)
    return static_cast<Codes>(static_cast<int>(Codes::kCodebook) +
                              (std::ranges::find(codebooks::kAll, type.codebook) - codebooks::kAll.begin()));
  switch (type.levels) {
    case Levels::kIq4: return Codes::kIq4;
    case Levels::kFp4: return type.group == 16 ? Codes::kFp4Of16 : Codes::kFp4;
    case Levels::kFp8: return Codes::kFp8;
    case Levels::kLinear: break;
  }
  if (type.bits == 2 && type.group == 0) return Codes::k2Bits;
  return type.bits == 8 ? Codes::k8Bits : static_cast<Codes>(type.bits - 2);
}

SubScales sub_scales_of(const QuantType& type) {
  if (type.group == 0) return SubScales::kNone;
  if (type.codebook != nullptr) return SubScales::kOfCodebook;
  if (type.fp8_sub_scales) return SubScales::kFp8Of16;
  if (type.offset == Offset::kSubMin) return type.group == 16 ? SubScales::kNibblesOf16 : SubScales::kSixBitsOf32;
  return type.group == 16 ? SubScales::kBytesOf16 : SubScales::kBytesOf32;
}

int64_t sub_scale_bytes(const QuantType& type) {
  switch (sub_scales_of(type)) {
    case SubScales::kNone: return 0;
    case SubScales::kBytesOf32: return 8;
    case SubScales::kSixBitsOf32: return 12;
    case SubScales::kBytesOf16:
    case SubScales::kFp8Of16:
    case SubScales::kNibblesOf16: return 16;
    case SubScales::kOfCodebook: return int64_t{8} * type.codebook->extra_bytes();
  }
  return 0;
}

bool has_kernel(const QuantType& type) {
  if (type.span <= 0 || type.span % kQuantChunk != 0) return false;
  if (type.fp8_sub_scales) return type.levels == Levels::kFp4 && type.group == 16;
  if (type.group > 0 && type.span != kGroupedSpan) return false;
  if (type.codebook != nullptr) return true;
  if (type.group == 16) return type.bits == 2 || type.bits == 3 || type.bits == 6;
  return type.bits == 4 || type.bits == 5 || type.bits == 8 || (type.bits == 2 && type.group == 0);
}

}  // namespace

SpanLayout span_layout(const QuantType& type) {
  require(has_kernel(type), "The CPU has no kernel for {} with {} bits, spans of {} and groups of {}.", type.name,
          type.bits, type.span, type.group);
  SpanLayout span{.sub_scales = sub_scales_of(type),
                  .codes = codes_of(type),
                  .scale_dtype = type.scale_dtype,
                  .offset = type.offset,
                  .zero = type.zero,
                  .chunks = (type.group > 0 ? kGroupedSpan : type.span) / kQuantChunk};
  span.mins_at = kPanelRows * size_of(type.scale_dtype);
  span.sub_scales_at = span.mins_at + (type.offset == Offset::kNone ? 0 : kPanelRows * size_of(DType::kFloat16));
  span.codes_at = span.sub_scales_at + kPanelRows * sub_scale_bytes(type);
  span.chunk_bytes = int64_t{type.bits} * kLineBytes;
  span.bytes = span.codes_at + span.chunks * span.chunk_bytes;
  return span;
}

int64_t panel_bytes(const SpanLayout& span, int64_t cols) {
  const int64_t chunks = cols / kQuantChunk;
  return ceil_div(chunks, span.chunks) * span.codes_at + chunks * span.chunk_bytes;
}

}  // namespace anywarp::cpu
