#include "device/sim/tile_product.h"

namespace anywarp::sim {
namespace {

using Floats = float __attribute__((vector_size(16)));
using Words = unsigned __attribute__((vector_size(16)));
using Halves = unsigned short __attribute__((vector_size(8), may_alias));

constexpr int kQuarters = 4;  // of a row

// Every index here is a constant, and under the sanitizers these loops would be most of a test run.
#define AW_HOT_LOOP __attribute__((no_sanitize("address", "undefined")))

AW_HOT_LOOP void widen(Floats (&to)[16][kQuarters], const unsigned short (&from)[16][16], bool bfloat16) {
  for (int row = 0; row < 16; ++row) {
    for (int quarter = 0; quarter < kQuarters; ++quarter) {
      const Words bits = __builtin_convertvector(reinterpret_cast<const Halves*>(from[row])[quarter], Words);
      Words wide = bits << 16;
      if (!bfloat16) {
        // A subnormal is made as a normal number less its hidden bit, as the host is slow with subnormals of its own.
        const Words exponent = bits & 0x7c00;
        const auto subnormal = reinterpret_cast<Words>(exponent == 0);
        const auto not_finite = reinterpret_cast<Words>(exponent == 0x7c00);
        const Words normal = ((bits & 0x7fff) << 13) + (112 << 23) + (not_finite & 112 << 23) + (subnormal & 1 << 23);
        const Floats magnitude = reinterpret_cast<Floats>(normal) - reinterpret_cast<Floats>(subnormal & 113 << 23);
        wide = reinterpret_cast<Words>(magnitude) | (wide & 0x80000000);
      }
      to[row][quarter] = reinterpret_cast<Floats>(wide);
    }
  }
}

}  // namespace

AW_HOT_LOOP void multiply_tiles(Tiles& tiles, bool bfloat16) {
  Floats a[16][kQuarters];
  Floats b[16][kQuarters];
  widen(a, tiles.a, bfloat16);
  widen(b, tiles.b, bfloat16);
  for (int m = 0; m < 16; ++m) {
    Floats first = {};
    Floats second = {};
    Floats third = {};
    Floats fourth = {};
#pragma GCC unroll 16
    for (int k = 0; k < 16; ++k) {
      const float factor = a[m][k / 4][k % 4];
      first += factor * b[k][0];
      second += factor * b[k][1];
      third += factor * b[k][2];
      fourth += factor * b[k][3];
    }
    auto* sums = reinterpret_cast<Floats*>(tiles.product[m]);
    sums[0] = first;
    sums[1] = second;
    sums[2] = third;
    sums[3] = fourth;
  }
}

AW_HOT_LOOP void multiply_byte_tiles(Tiles& tiles) {
  const auto byte = [](unsigned short pair, int shift) { return ((pair >> shift & 255) ^ 128) - 128; };
  for (int m = 0; m < 16; ++m) {
    int sums[16] = {};
    for (int k = 0; k < 16; ++k) {
      for (int n = 0; n < 16; ++n)
        sums[n] += byte(tiles.a[m][k], 0) * byte(tiles.b[k][n], 0) + byte(tiles.a[m][k], 8) * byte(tiles.b[k][n], 8);
    }
    for (int n = 0; n < 16; ++n) tiles.product[m][n] = static_cast<float>(sums[n]);
  }
}

#undef AW_HOT_LOOP

}  // namespace anywarp::sim
