// A matmul's output tiles, and the order in which it takes them.
#pragma once

#include "kernels/gpu/tile.h"

namespace anywarp {

// A Tile of sums of that type of element.
template <class T>
struct SumTile {
  float share[kTileShare];
};
template <>
struct SumTile<i8x2> {
  int share[kTileShare];
};

struct Corner {
  int token;
  int output;
};

// Tiles that run together cover a band of tokens, so that both operands are reused from the card's cache.
template <int kTileTokens, int kTileOutputs, int kTilesAcross>
AW_DEVICE Corner tile_corner(int tile, int tokens) {
  constexpr int kBand = 16;
  const int band_start = tile / (kBand * kTilesAcross) * kBand;
  const int height = smaller(kBand, divide_up(tokens, kTileTokens) - band_start);
  const int index = tile % (kBand * kTilesAcross);
  return {(band_start + index % height) * kTileTokens, index / height * kTileOutputs};
}

}  // namespace anywarp
