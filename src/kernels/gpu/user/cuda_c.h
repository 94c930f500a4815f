// Makes any card look to a user's CUDA C like NVIDIA's.
//
// The user's text reaches the compiler with `aw` before each reserved name: __popc becomes aw__popc. So it can call
// only the intrinsics that these headers define, and it sees no macro of the vendor's. Ordinary names are macros below.
//
// A block is launched flat. anywarp::block_shape() gives the shape that the user asked for.
#pragma once

#include "kernels/gpu/user/half_pairs.h"
#include "kernels/gpu/user/limits.h"
#include "kernels/gpu/user/warp_intrinsics.h"

namespace anywarp::user {

AW_DEVICE Place thread_place() {
  const unsigned flat = thread_index();
  const Place shape = block_shape();
  return {flat % shape.x, flat / shape.x % shape.y, flat / shape.x / shape.y};
}

}  // namespace anywarp::user

#undef threadIdx
#undef blockDim
#undef warpSize
#define threadIdx (anywarp::user::thread_place())
#define blockDim (anywarp::block_shape())
#define warpSize aw_warp_size
constexpr int aw_warp_size = anywarp::user::kLanes;

// The real kernel is ours, with its own bounds, and calls the user's.
#define aw__global__ AW_DEVICE
#define aw__launch_bounds__(...)
#define aw__grid_constant__

// Macros, not renamed text, because users paste these words into the names of their functions.
#undef min
#undef max
#define min aw_min
#define max aw_max
#define half aw_half
#define __half aw_half
#define nv_half aw_half
#define aw__nv_half aw_half
#define nv_bfloat16 aw_bfloat16
#define __nv_bfloat16 aw_bfloat16
#define half2 aw_half2
#define __half2 aw_half2
#define nv_half2 aw_half2
#define nv_bfloat162 aw_bfloat162
#define __nv_bfloat162 aw_bfloat162

// Old names of the votes, which some compilers still declare. Users may take them for their own.
#define any aw_any
#define all aw_all
#define ballot aw_ballot
