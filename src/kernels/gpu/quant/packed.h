// The one decoder of quantised weights, a chunk of 32 columns at a time. ops/quant/packed_rows.h describes a row's
// bytes. Constants: kCols, kRowBytes, kLowBits, kHighBits, kZero, kSpan, kGroups (of a chunk; 0 without sub-scales),
// kSubBytes (of a chunk), kFp8Subs, Scale, kHighAt, kSubsAt, kScalesAt, kFp8, kTable with kTable0 to kTable3, kMin,
// kSubMin, kZeroPoint, and those of codebook.h.
#pragma once

#include "kernels/gpu/quant/codebook.h"
#include "kernels/shared/arguments.h"

namespace anywarp {

constexpr int kChunk = 32;
constexpr int kChunks = kCols / kChunk;
constexpr int kQuads = kChunk / 4;
constexpr int kHalves = kGroups == 2 ? 2 : 1;      // parts of a chunk that have scales of their own
constexpr bool kLooksUp = kTable || kHasCodebook;  // levels are signed bytes from a table
constexpr int kScaleCount = kMin || kSubMin || kZeroPoint ? 2 : 1;
// A level is its signed byte plus this.
constexpr int kLevelBias = kLooksUp || kFp8 ? 0 : (kLowBits == 8 ? 128 : 0) - kZero;

template <int N>
AW_DEVICE void load_words(Words<N>& to, const char* from) {
  if constexpr (N >= 4) {
    AW_UNROLL
    for (int i = 0; i < N; i += 4) {
      const Vector loaded = load_streaming(from + 4 * i);
      AW_UNROLL
      for (int j = 0; j < 4; ++j) to.word[i + j] = loaded.word[j];
    }
  } else {
    AW_UNROLL
    for (int i = 0; i < N; ++i) to.word[i] = reinterpret_cast<const Words<N>*>(from)->word[i];
  }
}

// Of one half of a chunk: weight = scale * level - offset.
struct Factors {
  float scale;
  float offset;
};

struct Chunk {
  static constexpr int kColumns = kChunk;
  // With a codebook, some entries are on their way too.
  static constexpr int kRegisters =
      kLowBits + kHighBits + (kScaleCount * sizeof(Scale) + 3) / 4 + (kSubBytes > 0) + (kHasCodebook ? 3 : 0);

  static constexpr int kScaleBytes = kScaleCount * sizeof(Scale);

  Words<kLowBits> low;
  Words<kHighBits == 0 ? 1 : kHighBits> high;
  Words<(kScaleCount * sizeof(Scale) + 3) / 4> scales;
  u32 subs;

  // Where a chunk's part of each plane lies in a row.
  static AW_DEVICE u32 high_at(u32 chunk) { return kHighAt + chunk * (4 * kHighBits); }
  static AW_DEVICE u32 subs_at(u32 chunk) { return kSubsAt + chunk * kSubBytes; }
  static AW_DEVICE u32 scales_at(u32 chunk) { return kScalesAt + chunk / (kSpan / kChunk) * kScaleBytes; }

  // Only issues loads, so that several chunks can be in flight.
  AW_DEVICE void fetch(const void* weight, i64 row, u32 chunk) {
    fetch_further(static_cast<const char*>(weight) + row * kRowBytes, chunk, 0);
  }

  // Chunk `chunk` + `further` of a row. `further` is whole spans, unless the row is one span.
  AW_DEVICE void fetch_further(const char* row, u32 chunk, u32 further) {
    load_words(low, row + further * sizeof low + chunk * sizeof low);
    fetch_sides(row + high_at(further), row + subs_at(further), row + scales_at(further), chunk);
  }

  // All but `low`, from planes that start with chunk 0.
  AW_DEVICE void fetch_sides(const char* all_high, const char* all_subs, const char* all_scales, u32 chunk) {
    if constexpr (kHighBits > 0) load_words(high, all_high + chunk * sizeof high);
    if constexpr (kSubBytes == 1) subs = reinterpret_cast<const unsigned char*>(all_subs)[chunk];
    if constexpr (kSubBytes == 2) subs = reinterpret_cast<const u16*>(all_subs)[chunk];
    if constexpr (kSubBytes == 3) {
      const unsigned char* three = reinterpret_cast<const unsigned char*>(all_subs) + 3 * chunk;
      subs = three[0] | u32(three[1]) << 8 | u32(three[2]) << 16;
    }
    const char* scale = all_scales + chunk / (kSpan / kChunk) * (kScaleCount * sizeof(Scale));
    if constexpr (kScaleCount * sizeof(Scale) == 2) {
      scales.word[0] = *reinterpret_cast<const u16*>(scale);
    } else {
      load_words(scales, scale);
    }
  }

  AW_DEVICE Factors factors(int half) const {
    const float scale = element<Scale>(scales, 0), min = element<Scale>(scales, kScaleCount - 1);
    if constexpr (kHasCodebook) {
      return {scale * codebook_fields().sub_scale(half), 0};
    } else if constexpr (kFp8Subs) {
      return {scale * (widen_f16(u16((subs >> 8 * half & 0xffu) << 7)) * 256), 0};  // see level()
    } else if constexpr (kSubMin) {
      constexpr int kWidth = 8 / kHalves;
      const u32 pair = subs >> 8 * half, mask = (1u << kWidth) - 1;
      return {scale * float(pair & mask), min * float(pair >> kWidth & mask)};
    } else if constexpr (kGroups > 0) {
      return {scale * float(int(subs << (24 - 8 * half)) >> 24), 0};
    } else {
      return {scale, kMin ? min : kZeroPoint ? min * scale : 0.0f};
    }
  }

  // The codes of columns 4 quad to 4 quad + 3, a byte each.
  AW_DEVICE u32 codes(int quad) const {
    u32 four = field<kLowBits>(low, quad);
    if constexpr (kHighBits > 0) four |= field<kHighBits>(high, quad) << kLowBits;
    return four;
  }

  // Those columns' levels minus kLevelBias, as signed bytes. Not for FP8.
  AW_DEVICE int levels(int quad, const u32* codebook = kCodebook) const {
    if constexpr (kHasCodebook) return int(codebook_fields().levels(quad, codebook));
    const u32 four = codes(quad);
    if constexpr (kTable) {
      const u32 index = four & 0x07070707u, upper = (four >> 3 & 0x01010101u) * 255;
      return int((select_bytes(kTable0, kTable1, index) & ~upper) | (select_bytes(kTable2, kTable3, index) & upper));
    } else {
      return int(kLowBits == 8 ? four ^ 0x80808080u : four);
    }
  }

  AW_DEVICE float level(int col) const {
    const u32 four = kLooksUp ? u32(levels(col / 4)) ^ 0x80808080u : codes(col / 4);
    const u32 byte = four >> col % 4 * 8 & 0xffu;
    // An e4m3 moved into a float16 is 1/256 of its value. An integer converts fastest when placed in the low bits of
    // the float 2^23.
    if constexpr (kFp8) return widen_f16(u16((byte + (byte & 0x80u)) << 7)) * 256;
    return __uint_as_float(0x4b000000u | byte) - (0x1p23f + (kLooksUp ? 128 : kZero));
  }

  AW_DEVICE float weight(int col) const {
    const Factors of = factors(col * kHalves / kChunk);
    return kScaleCount == 1 ? of.scale * level(col) : of.scale * level(col) - of.offset;
  }

  // The weights of columns `col` and `col` + 1, rounded to T. A code's byte is placed in a float's mantissa, as high as
  // it fits, and one multiply-add then removes the float's leading one and applies the scale.
  template <class T, bool kQuick>
  AW_DEVICE u32 rounded_pair(int col) const {
#ifdef AW_NATIVE_BF16_PAIRS
    if constexpr (kSame<T, bf16> && (kFp8 || (kQuick && kSmallLevels))) return pair_by_pairs(col);
#endif
    if constexpr (kFp8) return pack_finite<T>(weight(col), weight(col + 1));
    constexpr bool kWide = kLooksUp || kLowBits == 8;
    constexpr float kLeadingOne = kWide ? 0x1p15f : 0x1p7f;
    const Factors of = factors(col * kHalves / kChunk);
    const float base = -of.scale * (kLeadingOne + (kLooksUp ? 128 : kZero)) - (kScaleCount == 1 ? 0.0f : of.offset);
    const u32 four = kLooksUp ? u32(levels(col / 4)) ^ 0x80808080u : codes(col / 4);
    // Its low half is unused. As a constant it would take the place of `indices` in the instruction, and cost a move.
    const u32 exponent = __float_as_uint(kLeadingOne) | (scales.word[0] & 0xffffu);
    const auto raised = [&](u32 byte) {
      const u32 indices = kWide ? 0x07060006u | byte << 8 : 0x07000606u | byte << 16;
      return __uint_as_float(select_bytes(four, exponent, indices));
    };
#ifdef AW_NATIVE_FLOAT_PAIRS
    const native::FloatPair two = native::FloatPair{raised(col % 4), raised(col % 4 + 1)} * of.scale + base;
    return pack_finite<T>(two[0], two[1]);
#else
    return pack_finite<T>(raised(col % 4) * of.scale + base, raised(col % 4 + 1) * of.scale + base);
#endif
  }

 private:
#ifdef AW_NATIVE_BF16_PAIRS
  // Whether a level fits the 7 bits of a bfloat16's mantissa.
  static constexpr bool kSmallLevels = kTable ? (kTable0 & 0xc0) == 0 : kHasCodebook || kLowBits < 8;

  // The same in half the instructions. The levels are made exactly, around the middle of their range. So rounding the
  // two factors costs about as much as rounding the result does.
  AW_DEVICE u32 pair_by_pairs(int col) const {
    const auto twice = [](float value) { return pack<bf16>(value, value); };
    const auto exact = [](float value) { return (__float_as_uint(value) >> 16) * 0x10001u; };
    const Factors of = factors(col * kHalves / kChunk);
    if constexpr (kFp8) {  // an e4m3 moved into a bfloat16 is 2^-120 of its value
      const u32 two = select_bytes(codes(col / 4), 0, col % 4 == 0 ? 0x01040004u : 0x03040204u);
      const u32 moved = (two & 0x80008000u) | (two >> 4 & 0x07f007f0u);
      return native::fma_bf16x2(native::fma_bf16x2(moved, exact(0x1p120f), exact(-0.0f)), twice(of.scale),
                                exact(-0.0f));
    }
    constexpr int kMiddle = kLooksUp ? 64 : kZero != 0 ? kZero : 1 << (kLowBits + kHighBits - 1);
    const u32 four = kLooksUp ? (u32(levels(col / 4)) & 0x7f7f7f7fu) ^ 0x40404040u : codes(col / 4);
    const u32 exponent = (scales.word[0] & 0xffffffu) | 0x43000000u;  // not a constant, as in rounded_pair()
    const u32 raised = select_bytes(four, exponent, col % 4 == 0 ? 0x07010700u : 0x07030702u);  // 128 + code
    const u32 centered = native::fma_bf16x2(raised, exact(1), exact(-128 - kMiddle));
    if constexpr (kScaleCount == 1 && (kLooksUp || kZero != 0))
      return native::fma_bf16x2(centered, twice(of.scale), exact(-0.0f));
    return native::fma_bf16x2(centered, twice(of.scale),
                              twice(of.scale * (kLooksUp ? 0 : kMiddle - kZero) - of.offset));
  }
#endif

  AW_DEVICE CodebookFields codebook_fields() const {
    return {low.word, kHighBits > 0 ? high.word[0] : low.word[kLowBits - 1], kSubBytes > 0 ? subs : 0};
  }

  template <int kWidth, int N>
  static AW_DEVICE u32 field(const Words<N>& plane, int quad) {
    return plane.word[quad * kWidth / 8] >> quad * kWidth % 8 & ((1u << kWidth) - 1) * 0x01010101u;
  }
};

// The Decoder of a product on matrix units. With kQuick, it takes pair_by_pairs() where the card has that.
template <bool kQuick>
struct OperandChunk : Chunk {
  template <class T>
  AW_DEVICE u32 pair(int col) const {
    return rounded_pair<T, kQuick>(col);
  }
};

}  // namespace anywarp
