// The order in which packed_matmul.h wants its tokens.
//
// There a lane reads 8 columns of one token's chunk of 32, and its neighbours do so for the next 3 chunks and 15
// tokens. All of that lies together here, so a warp's load touches as few cache lines as can be.
#pragma once

#include "kernels/shared/arguments.h"

namespace anywarp {

AW_DEVICE i64 tiled_offset(u32 token, u32 col, int stride) {
  return i64(token / kTiledTokens * kTiledTokens) * stride + col / kTiledColumns * (kTiledColumns * kTiledTokens) +
         (col % 32 / 8 * kTiledTokens + token % kTiledTokens) * 32 + col / 32 % 4 * 8 + col % 8;
}

}  // namespace anywarp
