// Quantised panels, as kernels/cpu/quant/quant_layout.h lays them out, become dense rows. Their words of codes are
// those of packed.h, only a line apart, so its decoder serves. Constants: those of panels.h and packed.h, and
// kSpanBytes, kSpanMinsAt, kSpanSubsAt, kSpanCodesAt.
#include "kernels/gpu/quant/packed.h"
#include "kernels/gpu/quant/panels.h"

namespace anywarp {

constexpr int kSpanChunks = (kGroups > 0 ? 256 : kSpan) / kChunk;
constexpr int kSpanGroups = kSpanChunks * kGroups;

AW_DEVICE u32 word_in(const char* lines, int line) {
  return reinterpret_cast<const u32*>(lines + line * kLineBytes)[panel_row()];
}

template <int kWidth>
AW_DEVICE u32 field_in(const char* plane, int index) {
  const int bit = index / 4 * kWidth;
  return word_in(plane, bit / 8) >> (index % 4 * 8 + bit % 8) & ((1u << kWidth) - 1);
}

// Sub-scales, and after them sub-mins.
AW_DEVICE u32 sub_in(const char* span, int index) {
  const char* run = span + kSpanSubsAt;
  if constexpr (!kSubMin) return field_in<8>(run, index);
  if constexpr (kGroups == 2) return field_in<4>(run, index);
  return field_in<4>(run, index) | field_in<2>(run + 2 * kLineBytes, index) << 4;
}

AW_DEVICE void fetch_factors(Chunk& chunk, const char* span, int index) {
  const float scale = to_float(reinterpret_cast<const Scale*>(span)[panel_row()]);
  const float min = kScaleCount == 2 ? to_float(reinterpret_cast<const f16*>(span + kSpanMinsAt)[panel_row()]) : 0.0f;
  chunk.scales.word[0] = kSame<Scale, float> ? __float_as_uint(scale) : pack<Scale>(scale, min);
  if constexpr (kSame<Scale, float> && kScaleCount == 2) chunk.scales.word[kScaleCount - 1] = __float_as_uint(min);
  chunk.subs = 0;
  if constexpr (kHasCodebook) {
    AW_UNROLL
    for (int byte = 0; byte < kSubBytes; ++byte) chunk.subs |= sub_in(span, byte * kSpanChunks + index) << 8 * byte;
    return;
  }
  AW_UNROLL
  for (int half = 0; half < kGroups; ++half) {
    const int group = index * kGroups + half;
    chunk.subs |= (sub_in(span, group) | (kSubMin ? sub_in(span, kSpanGroups + group) << 8 / kHalves : 0)) << 8 * half;
  }
}

AW_DEVICE void fetch_codes(Chunk& chunk, const char* codes) {
  AW_UNROLL
  for (int word = 0; word < kLowBits; ++word) {
    chunk.low.word[word] = kFp8 ? 0 : word_in(codes, word);
    AW_UNROLL
    for (int i = 0; i < 4 && kFp8; ++i)
      chunk.low.word[word] |=
          u32(reinterpret_cast<const unsigned char*>(codes)[(4 * word + i) * kPanelRows + panel_row()]) << 8 * i;
  }
  AW_UNROLL
  for (int word = 0; word < kHighBits; ++word) chunk.high.word[word] = word_in(codes, kLowBits + word);
}

AW_KERNEL panels_expand(const PanelArguments args) {
  begin_kernel();
  const char* span = own_panel(args) + panel_chunk() / kSpanChunks * kSpanBytes;
  const int index = panel_chunk() % kSpanChunks;
  Chunk chunk;
  fetch_codes(chunk, span + kSpanCodesAt + index * (kLowBits + kHighBits) * kLineBytes);
  fetch_factors(chunk, span, index);
  write_panel(args, [&](int col) { return chunk.weight(col); });
}

}  // namespace anywarp
