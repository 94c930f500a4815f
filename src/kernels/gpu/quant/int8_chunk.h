// The decoder of integer weights with one scale for a row, which meet int8 with one scale for a token.
// Constants: kRowBytes, kLowBits, kScalesAt and Scale of packed.h.
#pragma once

namespace anywarp {

using Element = i8x2;  // so a product's columns are pairs

// One Vector of a row. Its codes are unsigned, around their middle. One of 4 bits becomes the high half of a byte.
struct Int8Chunk {
  static constexpr int kColumns = 64 / kLowBits;
  static constexpr int kRegisters = 4;

  Vector low;

  AW_DEVICE void fetch(const void* weight, i64 row, i64 chunk) {
    const Vector loaded = load_streaming(static_cast<const char*>(weight) + row * kRowBytes + chunk * sizeof(Vector));
    AW_UNROLL
    for (int i = 0; i < 4; ++i) low.word[i] = loaded.word[i];
  }

  template <class T>
  AW_DEVICE u32 pair(int col) const {
    if constexpr (kLowBits == 8) return low.word[col / 2] ^ 0x80808080u;
    return (low.word[col / 4] << (col % 4 == 0 ? 4 : 0) & 0xf0f0f0f0u) ^ 0x80808080u;
  }

  static AW_DEVICE float row_scale(const void* weight, i64 row) {
    const char* const scale = static_cast<const char*>(weight) + row * kRowBytes + kScalesAt;
    return to_float(*reinterpret_cast<const Scale*>(scale)) * (kLowBits == 8 ? 1.0f : 1.0f / 16);
  }
};

}  // namespace anywarp
