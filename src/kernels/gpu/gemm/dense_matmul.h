// A 16-bit weight times many tokens, on matrix units. Its rows are kStride apart. Constants: those of unit_loop.h.
#include "kernels/gpu/gemm/unit_loop.h"

namespace anywarp {

struct DenseChunk {
  static constexpr int kColumns = 8;
  static constexpr int kRegisters = 4;

  Vector values;
  // The compiler cannot know that it is zero. So it puts each operand together once, and not again for every use.
  u32 zero;

  AW_DEVICE void fetch(const void* weight, i64 row, i64 chunk) {
    zero = u32(reinterpret_cast<unsigned long long>(weight)) & 1;
    const Vector loaded = load_streaming(static_cast<const Element*>(weight) + row * kStride + chunk * kColumns);
    AW_UNROLL
    for (int i = 0; i < 4; ++i) values.word[i] = loaded.word[i];
  }

  template <class T>
  AW_DEVICE u32 pair(int col) const {
    return values.word[col / 2] ^ zero;
  }
};

AW_KERNEL dense_matmul(LinearArguments args) { UnitLoop<DenseChunk>::run(args); }

}  // namespace anywarp
