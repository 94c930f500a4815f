#pragma once

#include "device/sim/abi.h"

namespace anywarp::sim {

// The arithmetic of every vendor's matrix instruction, done once for the warp: product = a b, summed in float32.
void multiply_tiles(Tiles& tiles, bool bfloat16);

// The same for pairs of int8. Float32 holds the sums exactly.
void multiply_byte_tiles(Tiles& tiles);

}  // namespace anywarp::sim
