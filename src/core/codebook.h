// The codebooks of GGUF's IQ1, IQ2 and IQ3 types. Such a type has no code for each weight. An index names an entry of
// the codebook, which gives 4 or 8 neighbouring weights a digit each, and every weight also has a sign bit:
//
//   weight = scale * unit * (2 * sub_scale + 1) * levels[digit + 8 * sign]
#pragma once

#include <array>
#include <cstdint>

namespace anywarp {

constexpr int kQuantChunk = 32;  // a quantised matrix has a multiple of this many columns

// A chunk of a row, as every device keeps it. It is as large as in the file, or at most half a byte larger.
//
// Its short fields form one string of bits, lowest first: each index's bits beyond the eighth; the sign bits, if
// weights share them; each group's sub-scale. With even signs, the string's first four bits are XORed into the lowest
// nibble of the sign word. The XOR of that word's nibbles is otherwise zero, so it gives them back.
struct CodebookChunk {
  // The low bytes of the indices, and then the sign word, unless weights share their signs. In that word, the sign of
  // column 8 n + 4 h + b is bit n of nibble h of byte b.
  uint32_t words[3] = {};
  uint32_t extra = 0;  // the rest of the string
};

// The sign bits that a chunk stores.
constexpr int kEverySign = 32;
constexpr int kEvenSigns = 28;  // each 8 weights have an even number of them set

struct Codebook {
  int width;        // columns of an entry
  int index_bits;   // 8 to 11
  int first_entry;  // in kCodebookEntries
  int sign_bits;    // kEverySign, kEvenSigns, 4 (8 weights share one) or 1 (all do)
  int groups;       // in a chunk, each with a sub-scale
  int sub_scale_bits;
  float unit;
  std::array<int8_t, 16> levels;

  constexpr int indices() const { return kQuantChunk / width; }  // in a chunk
  constexpr int index_words() const { return indices() / 4; }
  constexpr bool shares_signs() const { return sign_bits < kEvenSigns; }
  constexpr int words() const { return index_words() + (shares_signs() ? 0 : 1); }

  // Places in the string of short fields, in bits.
  constexpr int high_bits() const { return index_bits - 8; }  // of an index
  constexpr int signs_at() const { return indices() * high_bits(); }
  constexpr int sub_scales_at() const { return signs_at() + (shares_signs() ? sign_bits : 0); }
  constexpr int folded_bits() const { return sign_bits == kEvenSigns ? 4 : 0; }
  constexpr int extra_bytes() const { return (sub_scales_at() + groups * sub_scale_bits - folded_bits() + 7) / 8; }
};

// An entry has the digit of column 4 h + b in nibble h of byte b.
struct CodebookEntries {
  uint32_t words[256 + 512 + 1024 + 256 + 512 + 2048];
};
extern const CodebookEntries kCodebookEntries;

namespace codebooks {

// IQ1's weights are -1, 0 or 1, plus or minus an eighth.
constexpr std::array<int8_t, 16> kIq1Levels = {-7, 1, 9, 0, 0, 0, 0, 0, -9, -1, 7};
constexpr std::array<int8_t, 16> kIq2Levels = {8, 25, 43, 0, 0, 0, 0, 0, -8, -25, -43};
constexpr std::array<int8_t, 16> kIq3XxsLevels = {4, 12, 20, 28, 36, 44, 52, 62, -4, -12, -20, -28, -36, -44, -52, -62};
constexpr std::array<int8_t, 16> kIq3SLevels = {1, 3, 5, 7, 9, 11, 13, 15, -1, -3, -5, -7, -9, -11, -13, -15};

inline constexpr Codebook kIq2Xxs{8, 8, 0, kEvenSigns, 1, 4, 0.125F, kIq2Levels};
inline constexpr Codebook kIq2Xs{8, 9, 256, kEvenSigns, 2, 4, 0.125F, kIq2Levels};
inline constexpr Codebook kIq2S{8, 10, 768, kEverySign, 2, 4, 0.125F, kIq2Levels};
inline constexpr Codebook kIq3Xxs{4, 8, 1792, kEvenSigns, 1, 4, 0.25F, kIq3XxsLevels};
inline constexpr Codebook kIq3S{4, 9, 2048, kEverySign, 1, 4, 1, kIq3SLevels};
inline constexpr Codebook kIq1S{8, 11, 2560, 1, 1, 3, 0.125F, kIq1Levels};
inline constexpr Codebook kIq1M{8, 11, 2560, 4, 2, 3, 0.125F, kIq1Levels};

inline constexpr std::array kAll = {&kIq2Xxs, &kIq2Xs, &kIq2S, &kIq3Xxs, &kIq3S, &kIq1S, &kIq1M};

}  // namespace codebooks

// The level of a column of an entry.
int level_in(const Codebook& codebook, uint32_t index, int col, bool sign);

// out: [kQuantChunk]
void dequantize(const Codebook& codebook, const CodebookChunk& chunk, float scale, float* out);

}  // namespace anywarp
