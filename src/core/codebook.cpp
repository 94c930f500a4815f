#include "core/codebook.h"

#include "core/codebook_digits.h"

namespace anywarp {
namespace {

consteval CodebookEntries spread_digits() noexcept {
  CodebookEntries entries{};
  const auto add = [&](const Codebook& codebook, const auto& numbers) {
    const uint32_t base = codebook.width == 8 ? 3 : 8;
    uint32_t* entry = entries.words + codebook.first_entry;
    for (uint32_t number : numbers) {
      for (int col = 0; col < codebook.width; ++col, number /= base)
        *entry |= number % base << (col % 4 * 8 + col / 4 * 4);
      ++entry;
    }
  };
  add(codebooks::kIq2Xxs, codebooks::kIq2XxsDigits);
  add(codebooks::kIq2Xs, codebooks::kIq2XsDigits);
  add(codebooks::kIq2S, codebooks::kIq2SDigits);
  add(codebooks::kIq3Xxs, codebooks::kIq3XxsDigits);
  add(codebooks::kIq3S, codebooks::kIq3SDigits);
  add(codebooks::kIq1S, codebooks::kIq1Digits);
  return entries;
}

uint32_t bits_of(uint32_t word, int first, int count) { return word >> first & ((1U << count) - 1); }

}  // namespace

constinit const CodebookEntries kCodebookEntries = spread_digits();

int level_in(const Codebook& codebook, uint32_t index, int col, bool sign) {
  const uint32_t digit = bits_of(kCodebookEntries.words[codebook.first_entry + index], col % 4 * 8 + col / 4 * 4, 3);
  return codebook.levels[digit + (sign ? 8 : 0)];
}

void dequantize(const Codebook& codebook, const CodebookChunk& chunk, float scale, float* out) {
  uint32_t signs = chunk.words[codebook.index_words()];
  uint32_t folded = 0;
  for (int nibble = 0; nibble < 8; ++nibble) folded ^= bits_of(signs, 4 * nibble, codebook.folded_bits());
  signs ^= folded;
  const uint32_t fields = folded | chunk.extra << codebook.folded_bits();

  for (int i = 0, col = 0; i < codebook.indices(); ++i) {
    const uint32_t index = bits_of(chunk.words[i / 4], i % 4 * 8, 8) |
                           bits_of(fields, i * codebook.high_bits(), codebook.high_bits()) << 8;
    const int group = col * codebook.groups / kQuantChunk;
    const uint32_t sub_scale =
        bits_of(fields, codebook.sub_scales_at() + group * codebook.sub_scale_bits, codebook.sub_scale_bits);
    const float factor = scale * codebook.unit * static_cast<float>(2 * sub_scale + 1);
    for (int within = 0; within < codebook.width; ++within, ++col) {
      const uint32_t sign = codebook.shares_signs()
                                ? bits_of(fields, codebook.signs_at() + col * codebook.sign_bits / kQuantChunk, 1)
                                : bits_of(signs, col % 4 * 8 + col / 4 % 2 * 4 + col / 8, 1);
      out[col] = factor * static_cast<float>(level_in(codebook, index, within, sign != 0));
    }
  }
}

}  // namespace anywarp
