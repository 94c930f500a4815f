// How an 8-bit KV cache rounds, shared so that every device stores the same values. Written in the GPU dialect.
//
// An element is code * stored scale * static scale. A group of elements shares one stored scale, which is the leading
// bits of a float. With a checkpoint's static scale the stored one is 1; without, the static one is.
#pragma once

#include "kernels/shared/batch.h"

#ifndef AW_KERNEL
#include <bit>
#include <cmath>
#endif
#ifndef AW_DEVICE
#define AW_DEVICE inline
#endif

namespace anywarp::kv {

#ifdef AW_KERNEL
AW_DEVICE unsigned to_bits(float value) { return __float_as_uint(value); }
AW_DEVICE float from_bits(unsigned bits) { return __uint_as_float(bits); }
#else
inline unsigned to_bits(float value) { return std::bit_cast<unsigned>(value); }
inline float from_bits(unsigned bits) { return std::bit_cast<float>(bits); }
#endif

// In ordinary attention a group is a whole head. Latents are long and uneven, so they have groups of this size.
constexpr int kLatentGroup = 32;

// A stored scale is a bfloat16. That would add an eighth to heads below this size, so theirs is only an exponent byte.
constexpr int kLeastWideScaleDim = kHeadAlignment + 1;
AW_DEVICE constexpr int scale_shift(int bytes) { return bytes == 2 ? 16 : 23; }

// These order as |value| does, and a NaN comes last, so a maximum keeps it.
AW_DEVICE int magnitude_bits(float value) { return static_cast<int>(to_bits(value) & 0x7fffffffU); }

struct Quantizer {
  bool fp8;
  unsigned stored;  // the bits of the stored scale
  float scale;      // the value of a code of 1

  // `largest` is the group's largest magnitude_bits(). The scale is rounded up, so that nothing saturates. It is
  // infinite if an element is not finite, so that the fault still shows in the result.
  AW_DEVICE Quantizer(bool is_fp8, int largest, int bytes, float static_scale) : fp8(is_fp8) {
    constexpr unsigned kInfinityBits = 0x7f800000U;
    const auto bits = static_cast<unsigned>(largest);
    const float least = static_scale > 0 ? 1.0F : fmaxf(from_bits(bits) * (fp8 ? 1.0F / 448 : 1.0F / 127), 0x1p-100F);
    const int shift = scale_shift(bytes);
    stored = (bits >= kInfinityBits ? kInfinityBits : to_bits(least) + (1U << shift) - 1) >> shift;
    scale = from_bits(stored << shift) * (static_scale > 0 ? static_scale : 1.0F);
  }

  // The nearest code, ties to even. Adding a large power of two leaves a rounded integer in a float's last bits.
  AW_DEVICE unsigned code(float value) const {
    value /= scale;
    if (!fp8) return to_bits(fminf(fmaxf(value, -127.0F), 127.0F) + 0x1.8p23F) & 0xffU;
    const unsigned sign = to_bits(value) >> 24 & 0x80U;
    const float size = fminf(fabsf(value), 448.0F);
    if (size < 0x1p-6F) return sign | (to_bits(size * 512 + 0x1p23F) & 0xffU);  // subnormal
    return sign | (((to_bits(size) + 0x7ffffU + (to_bits(size) >> 20 & 1)) >> 20) - (120U << 3));
  }
};

// Keys have outlier channels, which would set an int8 scale that is too coarse for the others. So with scales of its
// own, int8 applies a Hadamard transform to keys and queries. That spreads the outliers and changes no score. Each half
// of a head is transformed in blocks of this size, and then the two halves are combined.
AW_DEVICE constexpr int hadamard_block(int head_dim) { return head_dim / 2 & -(head_dim / 2); }

}  // namespace anywarp::kv
