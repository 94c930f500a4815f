// W8A8 and W4A8 on int8 matrix units: integer weights with one scale for a row, times int8 with one for a token.
// Constants: those of unit_loop.h but for Element, whose columns are pairs; and kRowBytes, kLowBits, kScalesAt and
// Scale of packed.h.

namespace anywarp {
using Element = i8x2;
}

#include "kernels/gpu/gemm/unit_loop.h"

namespace anywarp {

// One Vector of a row. Its codes are unsigned, around their middle. One of 4 bits becomes the high half of a byte.
struct Int8Chunk {
  static constexpr int kColumns = 64 / kLowBits;
  static constexpr int kRegisters = 4;

  Vector codes;

  AW_DEVICE void fetch(const void* weight, i64 row, i64 chunk) {
    const Vector loaded = load_streaming(static_cast<const char*>(weight) + row * kRowBytes + chunk * sizeof(Vector));
    AW_UNROLL
    for (int i = 0; i < 4; ++i) codes.word[i] = loaded.word[i];
  }

  template <class T>
  AW_DEVICE u32 pair(int col) const {
    if constexpr (kLowBits == 8) return codes.word[col / 2] ^ 0x80808080u;
    return (codes.word[col / 4] << (col % 4 == 0 ? 4 : 0) & 0xf0f0f0f0u) ^ 0x80808080u;
  }

  static AW_DEVICE float row_scale(const void* weight, i64 row) {
    const char* const scale = static_cast<const char*>(weight) + row * kRowBytes + kScalesAt;
    return to_float(*reinterpret_cast<const Scale*>(scale)) * (kLowBits == 8 ? 1.0f : 1.0f / 16);
  }
};

AW_KERNEL int8_matmul(LinearArguments args) { UnitLoop<Int8Chunk>::run(args); }

}  // namespace anywarp
