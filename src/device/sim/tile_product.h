#pragma once

#include "device/sim/abi.h"

namespace anywarp::sim {

// The arithmetic of every vendor's matrix instruction, done once for the warp: product = a b, summed in float32.
void multiply_tiles(Tiles& tiles, bool bfloat16);

}  // namespace anywarp::sim
