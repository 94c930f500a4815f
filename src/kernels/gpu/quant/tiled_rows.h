// The layout of x that packed_matmul.h reads.
//
// There a lane reads 8 columns of one token's chunk of 32, and the other lanes do so for the next 3 chunks and 15
// tokens. This layout keeps all of that contiguous, so a warp's load is coalesced.
#pragma once

#include "kernels/shared/arguments.h"

namespace anywarp {

AW_DEVICE i64 tiled_offset(u32 token, u32 col, int stride) {
  return i64(token / kTiledTokens * kTiledTokens) * stride + col / kTiledColumns * (kTiledColumns * kTiledTokens) +
         (col % 32 / 8 * kTiledTokens + token % kTiledTokens) * 32 + col / 32 % 4 * 8 + col % 8;
}

}  // namespace anywarp
