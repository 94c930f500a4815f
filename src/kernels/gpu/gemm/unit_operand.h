// Prepares x for those products on matrix units that normalize.h does not serve: in 8 bits, or in a group's order
// of k. An Out of unsigned bytes is float8 e4m3.
// A row is RMS-normalised with kNorm. With kScale it gets a scale: in 8 bits its peak becomes the largest value, and
// for float16 a power of two brings it below 2^15. The grid is rows x their parts; with kNorm or kScale a row is one
// part. Constants: Out, In, kCols, kStride (of the result, which is padded with zeros), kTurns (Vectors that a thread
// writes), kNorm, kScale, kChunkWords (1 for the plain order).
#include "kernels/shared/arguments.h"

namespace anywarp {

constexpr bool kFp8 = kSame<Out, unsigned char>;
constexpr int kWordCols = 4 / sizeof(Out);
constexpr int kVectors = kStride / kWordCols / 4;
constexpr int kMostHeld = (kNorm ? 12 : 24) / kWordCols;
constexpr int kHeldTurns = kTurns < kMostHeld ? kTurns : kMostHeld;  // whose values stay in registers
using Held = float[kHeldTurns][4][kWordCols];

AW_DEVICE u32 vector_of(int turn) { return (block_y() * kTurns + turn) * kThreads + thread_index(); }

// A group's instruction takes one word from each of four lanes in turn, and each lane has kChunkWords side by side.
// Words past the end are loaded from the last one and then zeroed: loads under conditions would wait for each other.
template <class T>
AW_DEVICE void load_held(Held& values, const T* row, int first_turn) {
  AW_UNROLL
  for (int i = 0; i < 4 * kHeldTurns; ++i) {
    const u32 vector = vector_of(first_turn + i / 4);
    const u32 word = (vector / kChunkWords * 4 + i % 4) * kChunkWords + vector % kChunkWords;
    const int col = first_turn + i / 4 < kTurns ? int(word * kWordCols) : kCols;
    float(&own)[kWordCols] = values[i / 4][i % 4];
    if constexpr (kCols % kWordCols == 0) {
      load_run(own, row + smaller(col, kCols - kWordCols));
      AW_UNROLL
      for (float& value : own) value = col < kCols ? value : 0.0f;
    } else {
      load_clipped<kCols>(own, row, col);
    }
  }
}

template <class T>
AW_DEVICE u32 narrowed(const float (&values)[kWordCols], float factor) {
  if constexpr (sizeof(T) == 2) {
    return pack<T>(values[0] * factor, values[1] * factor);
#if AW_USE_GROUP_MATRIX
  } else if constexpr (kFp8) {
    return native::pack_e4m3(values[0] * factor, values[1] * factor) |
           native::pack_e4m3(values[kWordCols - 2] * factor, values[kWordCols - 1] * factor) << 16;
#endif
  } else {
    u32 word = 0;
    AW_UNROLL
    for (int i = 0; i < kWordCols; ++i)  // the sum has the integer in its last bits
      word |= (__float_as_uint(values[i] * factor + 0x1.8p23f) & 0xffu) << i * 8;
    return word;
  }
}

AW_KERNEL unit_operand(const NormalizeArguments args) {
  constexpr bool kHoldsAll = kHeldTurns == kTurns;
  Held values, gains;
  begin_kernel();  // the gain too may be new, where a weight has its own order of columns
  const In* x =
      static_cast<const In*>(args.x) + i64(args.sources != nullptr ? args.sources[block_x()] : block_x()) * kCols;
  float squares = 0, peak = 0;
  const auto load = [&](int first_turn) {
    load_held(values, x, first_turn);
    if (kNorm) load_held(gains, args.gain, first_turn);
    AW_UNROLL
    for (int i = 0; i < kHeldTurns * 4 * kWordCols; ++i) {
      const int turn = i / kWordCols / 4, word = i / kWordCols % 4;
      float& value = values[turn][word][i % kWordCols];
      squares += value * (kNorm ? value : 0.0f);  // so it is NaN if a value is not finite; fmaxf ignores a NaN
      if (kNorm) value *= gains[turn][word][i % kWordCols];
      peak = fmaxf(peak, fabsf(value));
    }
  };

  float factor = 1;
  if (kNorm || kScale) {
    AW_NO_UNROLL
    for (int first = 0; first < kTurns; first += kHeldTurns) load(first);
    const float total = block_reduce<kThreads>(squares, Sum{});
    if (kNorm) factor = rsqrtf(total / kCols + args.eps);
    if (kScale) {
      const float size = block_reduce<kThreads>(peak, Max{}) * factor;
      const float power = __uint_as_float(__float_as_uint(size) & 0x7f800000u);
      const float scale =
          sizeof(Out) == 2 ? fmaxf(power * 0x1p-14f, 1.0f) : fmaxf(size * (kFp8 ? 1.0f / 448 : 1.0f / 127), 1e-30f);
      factor /= scale;
      if (thread_index() == 0) args.scales[block_x()] = scale + total * 0;
    }
  }

  Vector* const out = static_cast<Vector*>(args.out) + i64(block_x()) * kVectors;
  AW_NO_UNROLL
  for (int first = 0; first < kTurns; first += kHeldTurns) {
    if (!(kHoldsAll && (kNorm || kScale))) load(first);
    AW_UNROLL
    for (int turn = 0; turn < kHeldTurns; ++turn) {
      Vector words;
      AW_UNROLL
      for (int i = 0; i < 4; ++i) words.word[i] = narrowed<Out>(values[turn][i], factor);
      if (first + turn < kTurns && vector_of(first + turn) < kVectors)
        store_vector(out + vector_of(first + turn), words);
    }
  }
}

}  // namespace anywarp
