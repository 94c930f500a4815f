// Between the n + 1 terms of the transform of 2n real numbers, and the transform of the same as n complex numbers.
// kInverse goes from the former to the latter, and doubles.
#pragma once

#include "kernels/gpu/arrays/fft/butterfly.h"

namespace anywarp {

struct RealTerms {
  fft::Value* out;
  const fft::Value* in;
  fft::Circle circle;  // of 2n
  i64 rows;
  i64 n;
  alignas(8) Real scale;
};

// A thread makes terms k and n - k of one row.
AW_KERNEL array_fft_real(const RealTerms args) {
  using fft::conj;
  const i64 n = args.n, pairs = n / 2 + 1;
  for (i64 i = i64(block_x()) * kThreads + thread_index(); i < args.rows * pairs; i += i64(grid_x()) * kThreads) {
    const i64 row = i / pairs, k = i - row * pairs;
    const fft::Value* from = args.in + row * (n + kInverse);
    fft::Value* to = args.out + row * (n + 1 - kInverse);
    fft::Value own = from[k], mirror = from[k == 0 && !kInverse ? 0 : n - k], root = args.circle(k);
    if (kInverse && k == 0) own.im = mirror.im = 0;
    if (kInverse) root = -conj(root);
    to[k] = fft::separated(own, mirror, root) * args.scale;
    if (k > 0 || !kInverse) to[n - k] = fft::separated(mirror, own, -conj(root)) * args.scale;
  }
}

}  // namespace anywarp
