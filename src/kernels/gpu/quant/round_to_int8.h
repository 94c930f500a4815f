// Makes an Int8Row of each row, RMS-normalised with kNorm. One block per row, and one thread per chunk.
// Constants: In, kCols, kNorm.
#include "kernels/gpu/quant/int8_row.h"
#include "kernels/shared/arguments.h"

namespace anywarp {

constexpr int kChunk = 32;

AW_DEVICE float norm_factor(const In* x, float eps) {
  float squares = 0;
  for (int col = 4 * thread_index(); col < kCols; col += 4 * kThreads) {
    float values[4];
    load_run(values, x + col);
    AW_UNROLL
    for (float value : values) squares += value * value;
  }
  return rsqrtf(block_reduce<kThreads>(squares, Sum{}) / kCols + eps);
}

AW_KERNEL round_to_int8(const NormalizeArguments args) {
  begin_kernel();
  const In* x = static_cast<const In*>(args.x) + i64(block_x()) * kCols;
  Int8Row& out = static_cast<Int8Row*>(args.out)[block_x()];
  const float factor = kNorm ? norm_factor(x, args.eps) : 1.0f;
  for (int chunk = thread_index(); chunk < Int8Row::kChunkCount; chunk += kThreads) {
    float values[kChunk], gains[kChunk];
    load_run(values, x + chunk * kChunk);
    if (kNorm) load_run(gains, args.gain + chunk * kChunk);
    float peak = 0, not_finite = 0;  // fmaxf ignores a NaN
    AW_UNROLL
    for (int i = 0; i < kChunk; ++i) {
      if (kNorm) values[i] *= factor * gains[i];
      peak = fmaxf(peak, fabsf(values[i]));
      not_finite += values[i] * 0;
    }
    const float inverse = peak > 1e-30f ? 127 / peak : 0.0f, scale = peak * (1.0f / 127) + not_finite;
    float sums[2] = {};
    AW_UNROLL
    for (int half = 0; half < 2; ++half) {
      Vector codes = {};
      AW_UNROLL
      for (int i = 0; i < kChunk / 2; ++i) {
        const float rounded = values[half * kChunk / 2 + i] * inverse + 0x1.8p23f;  // the integer is in its last bits
        codes.word[i / 4] |= (__float_as_uint(rounded) & 0xffu) << i % 4 * 8;
        sums[half] += rounded - 0x1.8p23f;
      }
      store_vector(&out.codes[chunk][half], codes);
    }
    store_run(&out.summaries[chunk].scale, {scale, scale * (sums[0] + sums[1]), scale * sums[0], scale * sums[1]});
  }
}

}  // namespace anywarp
