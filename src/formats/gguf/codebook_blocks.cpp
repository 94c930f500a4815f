// Each decode_ function is headed by its block's fields, with their bytes. The scale is a float16.
#include "formats/gguf/codebook_blocks.h"

#include <bit>
#include <cstring>

#include "core/dtype.h"

namespace anywarp::gguf {
namespace {

constexpr int64_t kBlockChunks = 8;

template <class T>
uint32_t number_at(const uint8_t* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

float scale_at(const uint8_t* at) { return float16_to_float(number_at<uint16_t>(at)); }

// For the signs of a chunk's first 8 columns, their bits in its sign word.
constexpr auto kSpreadSigns = [] {
  std::array<uint32_t, 256> spread{};
  for (uint32_t signs = 0; signs < 256; ++signs)
    for (int col = 0; col < 8; ++col) spread[signs] |= (signs >> col & 1) << (col % 4 * 8 + col / 4 * 4);
  return spread;
}();

// The same for 7 signs. The eighth makes their number even.
constexpr auto kSpreadEvenSigns = [] {
  std::array<uint32_t, 128> spread{};
  for (uint32_t signs = 0; signs < 128; ++signs) spread[signs] = kSpreadSigns[signs | std::popcount(signs) % 2 << 7];
  return spread;
}();

uint32_t sign_word(const uint8_t* bytes) {
  return kSpreadSigns[bytes[0]] | kSpreadSigns[bytes[1]] << 1 | kSpreadSigns[bytes[2]] << 2 |
         kSpreadSigns[bytes[3]] << 3;
}

// `packed` has 4 times 7 signs, and then the 4 bits that are folded into the word.
uint32_t even_sign_word(uint32_t packed) {
  return (kSpreadEvenSigns[packed & 127] | kSpreadEvenSigns[packed >> 7 & 127] << 1 |
          kSpreadEvenSigns[packed >> 14 & 127] << 2 | kSpreadEvenSigns[packed >> 21 & 127] << 3) ^
         packed >> 28;
}

}  // namespace

// scale 2, low bytes of indices 32, and for each chunk 16 bits: its indices' high bits 4 x 3, sub-scale 3, sign 1
float decode_iq1_s(const uint8_t* in, CodebookChunk* out) {
  for (int64_t i = 0; i < kBlockChunks; ++i) {
    const uint32_t bits = number_at<uint16_t>(in + 34 + 2 * i);
    out[i] = {{number_at<uint32_t>(in + 2 + 4 * i)}, (bits & 0xfff) | bits >> 15 << 12 | (bits >> 12 & 7) << 13};
  }
  return scale_at(in);
}

// low bytes of indices 32, for each index a nibble of its 3 high bits and a sign 16, and 4 times 16 bits: sub-scales
// 4 x 3, a quarter of the scale 4
float decode_iq1_m(const uint8_t* in, CodebookChunk* out) {
  uint32_t scale = 0;
  for (int64_t i = 0; i < kBlockChunks; ++i) {
    const uint32_t nibbles = number_at<uint16_t>(in + 32 + 2 * i);
    const uint32_t scales = number_at<uint16_t>(in + 48 + i / 2 * 2);
    uint32_t extra = (scales >> i % 2 * 6 & 63) << 16;
    for (int n = 0; n < 4; ++n) extra |= (nibbles >> 4 * n & 7) << 3 * n | (nibbles >> (4 * n + 3) & 1) << (12 + n);
    out[i] = {{number_at<uint32_t>(in + 4 * i)}, extra};
    scale |= scales >> 12 << i / 2 * 4;
  }
  return float16_to_float(scale);
}

// scale 2, and for each chunk: indices 4, signs under the sub-scale 4
float decode_iq2_xxs(const uint8_t* in, CodebookChunk* out) {
  for (int64_t i = 0; i < kBlockChunks; ++i)
    out[i] = {{number_at<uint32_t>(in + 2 + 8 * i), even_sign_word(number_at<uint32_t>(in + 6 + 8 * i))}};
  return scale_at(in);
}

// scale 2, indices of 9 bits under 7 signs 64, sub-scales 8
float decode_iq2_xs(const uint8_t* in, CodebookChunk* out) {
  for (int64_t i = 0; i < kBlockChunks; ++i) {
    uint32_t low = 0;
    uint32_t packed = 0;
    for (int64_t n = 0; n < 4; ++n) {
      const uint32_t bits = number_at<uint16_t>(in + 2 + 8 * i + 2 * n);
      low |= (bits & 255) << 8 * n;
      packed |= bits >> 9 << 7 * n | (bits >> 8 & 1) << (28 + n);
    }
    out[i] = {{low, even_sign_word(packed)}, in[66 + i]};
  }
  return scale_at(in);
}

// scale 2, low bytes of indices 32, signs 32, high bits of indices 8, sub-scales 8
float decode_iq2_s(const uint8_t* in, CodebookChunk* out) {
  for (int64_t i = 0; i < kBlockChunks; ++i)
    out[i] = {{number_at<uint32_t>(in + 2 + 4 * i), sign_word(in + 34 + 4 * i)},
              in[66 + i] | uint32_t{in[74 + i]} << 8};
  return scale_at(in);
}

// scale 2, indices 64, each chunk's signs under its sub-scale 32
float decode_iq3_xxs(const uint8_t* in, CodebookChunk* out) {
  for (int64_t i = 0; i < kBlockChunks; ++i)
    out[i] = {{number_at<uint32_t>(in + 2 + 8 * i), number_at<uint32_t>(in + 6 + 8 * i),
               even_sign_word(number_at<uint32_t>(in + 66 + 4 * i))}};
  return scale_at(in);
}

// scale 2, low bytes of indices 64, their high bits 8, signs 32, sub-scales 4
float decode_iq3_s(const uint8_t* in, CodebookChunk* out) {
  for (int64_t i = 0; i < kBlockChunks; ++i)
    out[i] = {{number_at<uint32_t>(in + 2 + 8 * i), number_at<uint32_t>(in + 6 + 8 * i), sign_word(in + 74 + 4 * i)},
              in[66 + i] | (in[106 + i / 2] >> i % 2 * 4 & 15U) << 8};
  return scale_at(in);
}

}  // namespace anywarp::gguf
