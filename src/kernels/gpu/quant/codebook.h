// The fields of a chunk of a type that has a codebook. core/codebook.h describes them.
//
// Constants: kEntryCols (0 for other types), kIndexBits, kSignBits, kSignsAt, kSubScalesAt, kSubScaleBits, kUnitShift
// (the unit is 2^-kUnitShift), and the table kCodebook. It has a byte for each column of each entry: the level without
// a sign bit, plus 128 where weights share their signs.
#pragma once

namespace anywarp {

constexpr bool kHasCodebook = kEntryCols > 0;
constexpr int kIndexWords = kEntryCols == 4 ? 2 : 1;
constexpr int kCodebookWords = kEntryCols / 4 << kIndexBits;

struct CodebookFields {
  u32 indices[kIndexWords];  // their low bytes
  u32 signs;
  u32 fields;

  // `last` is the chunk's last word: its signs, unless weights share them.
  AW_DEVICE CodebookFields(const u32* words, u32 last, u32 extra) : signs(last), fields(extra) {
    AW_UNROLL
    for (int i = 0; i < kIndexWords; ++i) indices[i] = words[i];
    if constexpr (kSignBits == 28) {
      u32 folded = last ^ last >> 16;
      folded ^= folded >> 8;
      folded = (folded ^ folded >> 4) & 15;
      signs ^= folded;
      fields = extra << 4 | folded;
    }
  }

  AW_DEVICE float sub_scale(int group) const {
    constexpr float kUnit = 1.0f / (1 << kUnitShift);
    return float(bits(kSubScalesAt + group * kSubScaleBits, kSubScaleBits)) * (2 * kUnit) + kUnit;
  }

  // The levels of columns 4 quad to 4 quad + 3, as signed bytes.
  AW_DEVICE u32 levels(int quad, const u32* codebook) const {
    constexpr int kEntryWords = 2 / kIndexWords;
    constexpr int kMoreBits = kHasCodebook ? kIndexBits - 8 : 0;
    const int at = quad / kEntryWords;
    const u32 index = (indices[at / 4] >> at % 4 * 8 & 0xffu) | bits(at * kMoreBits, kMoreBits) << 8;
    const Words<kEntryWords> entry = reinterpret_cast<const Words<kEntryWords>*>(codebook)[index];
    const u32 four = entry.word[quad % kEntryWords];
    if constexpr (kSignBits <= 4) return (four - bits(kSignsAt + quad * kSignBits / 8, 1) * 0x02020202u) ^ 0x80808080u;
    // No level is zero, so negating a byte carries nothing into the next.
    const u32 negative = signs >> (quad % 2 * 4 + quad / 2) & 0x01010101u;
    return (four ^ negative * 255) + negative;
  }

 private:
  AW_DEVICE u32 bits(int first, int count) const { return fields >> first & ((1u << count) - 1); }
};

}  // namespace anywarp
