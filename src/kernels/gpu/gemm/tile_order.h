// The order in which a matmul takes its output tiles.
#pragma once

#include "kernels/gpu/tile.h"

namespace anywarp {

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
