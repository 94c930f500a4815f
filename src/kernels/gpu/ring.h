// A ring of stages in shared memory: one warp fills them by bulk copies, and other warps read them. Only for cards with
// AW_USE_GROUP_MATRIX.
#pragma once

#include "kernels/gpu/tile.h"

namespace anywarp {

using Group = native::GroupUnit;
using Bulk = native::BulkUnit;

template <int kStages>
struct RingBarriers {
  Bulk::Barrier filled[kStages];
  Bulk::Barrier emptied[kStages];

  AW_DEVICE void init(int reading_warps) {
    AW_UNROLL
    for (int stage = 0; stage < kStages; ++stage) {
      Bulk::init(filled[stage], 1);
      Bulk::init(emptied[stage], reading_warps);
    }
  }
};

// Where one warp is in a ring.
template <int kStages>
struct RingCursor {
  RingBarriers<kStages>& barriers;
  int stage = 0;
  u32 lap = 0;  // its parity

  AW_DEVICE void await_emptied() const { Bulk::await_phase(barriers.emptied[stage], lap ^ 1); }  // at once in lap 0
  AW_DEVICE void await_filled() const { Bulk::await_phase(barriers.filled[stage], lap); }
  AW_DEVICE Bulk::Barrier& filling() const { return barriers.filled[stage]; }

  AW_DEVICE void release() const { Bulk::arrive(barriers.emptied[stage]); }
  AW_DEVICE void release_previous() const { Bulk::arrive(barriers.emptied[(stage == 0 ? kStages : stage) - 1]); }

  AW_DEVICE void advance() {
    stage = stage + 1 == kStages ? 0 : stage + 1;
    lap ^= stage == 0 ? 1 : 0;
  }
};

template <class Layout, int kLaunchedBytes>
AW_DEVICE Layout& aligned_shared_memory() {
  char* const first = shared_memory<char[sizeof(Layout) + Group::kAlignment], kLaunchedBytes>();
  return *reinterpret_cast<Layout*>(Group::aligned(first));
}

}  // namespace anywarp
