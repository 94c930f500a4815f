// Prepares x for those forms of unit_loop.h that normalize.h does not serve: as int8, or in a group's order of k.
// One block per row, which is RMS-normalised with kNorm. With kScale it gets a scale: for int8 its peak becomes 127,
// and for float16 a power of two brings it below 2^15.
// Constants: Out, In, kCols (a multiple of kRun), kNorm, kScale, kChunkWords (0 for the plain order).
#include "kernels/shared/arguments.h"

namespace anywarp {

constexpr int kRun = 8;
constexpr int kRunWords = kRun * sizeof(Out) / 4;

// A group's instruction takes one word from each of four lanes in turn, and each lane has kChunkWords side by side.
AW_DEVICE u32 place_of(u32 word) {
  constexpr u32 kWords = kChunkWords == 0 ? 1 : kChunkWords;
  return word / (4 * kWords) * (4 * kWords) + word % kWords * 4 + word / kWords % 4;
}

template <class T>
AW_DEVICE Words<kRunWords> narrowed(const float (&values)[kRun]) {
  Words<kRunWords> words = {};
  AW_UNROLL
  for (int i = 0; i < kRun; ++i) {
    if constexpr (sizeof(T) == 1) {  // the sum has the integer in its last bits
      words.word[i / 4] |= (__float_as_uint(values[i] + 0x1.8p23f) & 0xffu) << i % 4 * 8;
    } else if (i % 2 == 0) {
      words.word[i / 2] = pack<T>(values[i], values[i + 1]);
    }
  }
  return words;
}

AW_KERNEL unit_operand(const NormalizeArguments args) {
  begin_kernel();
  const In* x = static_cast<const In*>(args.x) + i64(block_x()) * kCols;
  float values[kRun];
  float squares = 0, peak = 0;
  const auto load = [&](int col) {
    float gains[kRun];
    load_run(values, x + col);
    if (kNorm) load_run(gains, args.gain + col);
    AW_UNROLL
    for (int i = 0; i < kRun; ++i) {
      squares += values[i] * (kNorm ? values[i] : 0.0f);  // so it is NaN if a value is not finite; fmaxf ignores a NaN
      if (kNorm) values[i] *= gains[i];
      peak = fmaxf(peak, fabsf(values[i]));
    }
  };

  float factor = 1;
  if (kNorm || kScale) {
    AW_UNROLL
    for (int first = 0; first < kCols; first += kThreads * kRun) {
      if (first + thread_index() * kRun < kCols) load(first + thread_index() * kRun);
    }
    const float total = block_reduce<kThreads>(squares, Sum{});
    if (kNorm) factor = rsqrtf(total / kCols + args.eps);
    if (kScale) {
      const float size = block_reduce<kThreads>(peak, Max{}) * factor;
      const float scale = sizeof(Out) == 1
                              ? fmaxf(size * (1.0f / 127), 1e-30f)
                              : fmaxf(__uint_as_float(__float_as_uint(size) & 0x7f800000u) * 0x1p-14f, 1.0f);
      factor /= scale;
      if (thread_index() == 0) args.scales[block_x()] = scale + total * 0;
    }
  }

  u32* const out = static_cast<u32*>(args.out) + i64(block_x()) * (kCols / kRun * kRunWords);
  AW_UNROLL
  for (int first = 0; first < kCols / kRun; first += kThreads) {
    const int run = first + thread_index();
    if (run >= kCols / kRun) break;
    load(run * kRun);
    AW_UNROLL
    for (float& value : values) value *= factor;
    const Words<kRunWords> words = narrowed<Out>(values);
    if constexpr (kChunkWords == 0) {
      reinterpret_cast<Words<kRunWords>*>(out)[run] = words;
    } else {
      AW_UNROLL
      for (int i = 0; i < kRunWords; ++i) out[place_of(run * kRunWords + i)] = words.word[i];
    }
  }
}

}  // namespace anywarp
