// Quantised rows (ops/quant/packed_rows.h) change places with quantised panels (kernels/cpu/quant/quant_layout.h). No
// bit is lost either way. Constants: those of panel_row.h and quant/packed.h, and kSpanBytes, kSpanMinsAt, kSpanSubsAt,
// kSpanCodesAt.
#include "kernels/gpu/numbers.h"
#include "kernels/gpu/transfer/panel_row.h"

namespace anywarp {

using Byte = unsigned char;

constexpr int kSpanChunks = (kGroups > 0 ? 256 : kSpan) / kChunk;  // of a panel's span
constexpr int kSpans = (kChunks + kSpanChunks - 1) / kSpanChunks;
constexpr int kSpanGroups = kSpanChunks * kGroups;
constexpr int kScaleCount = kMin || kSubMin || kZeroPoint ? 2 : 1;

AW_DEVICE void exchange_codes(const PanelRow& own, char* lines) {
  constexpr int kLineWords = kLineBytes / 4;
  if constexpr (kFp8) {
    for (int col = 0; col < kChunk; ++col)
      exchange(item<Byte>(own.row, own.chunk * kChunk + col), item<Byte>(lines, col * kPanelRows + own.lane));
    return;
  }
  for (int word = 0; word < kLowBits; ++word)
    exchange(item<u32>(own.row, own.chunk * kLowBits + word), item<u32>(lines, word * kLineWords + own.lane));
  for (int word = 0; word < kHighBits; ++word)
    exchange(item<u32>(own.row + kHighAt, own.chunk * kHighBits + word),
             item<u32>(lines, (kLowBits + word) * kLineWords + own.lane));
}

// Stores the low bits of `value` as a field of a plane, and returns what was there. `plane` is at the row's word.
template <int kWidth>
AW_DEVICE u32 replace_field(char* plane, int index, u32 value) {
  constexpr u32 kMask = (1u << kWidth) - 1;
  const int bit = index / 4 * kWidth;
  Byte& byte = item<Byte>(plane, bit / 8 * kLineBytes + index % 4);
  const u32 old = byte;
  byte = Byte((old & ~(kMask << bit % 8)) | (value & kMask) << bit % 8);
  return old >> bit % 8 & kMask;
}

// `subs` are the row's bytes for chunk `index` of the span.
AW_DEVICE void exchange_subs(char* subs, char* run, int index) {
  for (int i = 0; i < kSubBytes; ++i) {
    Byte& byte = item<Byte>(subs, i);
    const u32 value = byte;
    if constexpr (kEntryCols > 0) {  // a codebook
      byte = Byte(replace_field<8>(run, i * kSpanChunks + index, value));
    } else if constexpr (!kSubMin) {
      byte = Byte(replace_field<8>(run, index * kGroups + i, value));
    } else if constexpr (kGroups == 2) {
      const u32 scale = replace_field<4>(run, 2 * index + i, value);
      byte = Byte(scale | replace_field<4>(run, kSpanGroups + 2 * index + i, value >> 4) << 4);
    } else {
      const u32 low = replace_field<4>(run, i * kSpanGroups + index, value);
      byte = Byte(low | replace_field<2>(run + 2 * kLineBytes, i * kSpanGroups + index, value >> 4) << 4);
    }
  }
}

AW_DEVICE void exchange_scales(const PanelRow& own, int span) {
  char* const first = own.panel + span * kSpanBytes;
  if constexpr (kFp8Subs) {  // the row has one scale, which each span of a panel repeats
    if (span > 0) return;
    exchange(item<Scale>(own.row + kScalesAt, 0), item<Scale>(first, own.lane));
    for (int other = 1; other < kSpans; ++other)
      item<Scale>(first + other * kSpanBytes, own.lane) = item<Scale>(first, own.lane);
    return;
  }
  exchange(item<Scale>(own.row + kScalesAt, span * kScaleCount), item<Scale>(first, own.lane));
  if constexpr (kScaleCount == 2) {  // a min is exact in both types
    Scale& in_row = item<Scale>(own.row + kScalesAt, span * kScaleCount + 1);
    f16& in_panel = item<f16>(first + kSpanMinsAt, own.lane);
    const float min = to_float(in_row);
    in_row = from_float<Scale>(to_float(in_panel));
    in_panel = from_float<f16>(min);
  }
}

AW_KERNEL panels_exchange(const PanelExchangeArguments args) {
  begin_kernel();
  PanelRow own;
  if (!own.find(args)) return;
  const int span = own.chunk / kSpanChunks, index = own.chunk % kSpanChunks;
  char* const first = own.panel + span * kSpanBytes;
  exchange_codes(own, first + kSpanCodesAt + index * (kLowBits + kHighBits) * kLineBytes);
  // A span's chunks share the bytes of their sub-scales, so one thread takes them all.
  if (index > 0) return;
  exchange_scales(own, span);
  for (int i = 0; kSubBytes > 0 && i < smaller(kSpanChunks, kChunks - own.chunk); ++i)
    exchange_subs(own.row + kSubsAt + (own.chunk + i) * kSubBytes, first + kSpanSubsAt + own.lane * 4, i);
}

}  // namespace anywarp
