// Hopper's bulk copies: one thread asks for a whole tile of a tensor, and a barrier in shared memory counts its bytes.
#pragma once

#include "kernels/gpu/prelude/nvidia_bulk_ptx.h"

#if AW_USE_GROUP_MATRIX

namespace anywarp::native {

// All are for a whole warp, unless they say otherwise.
struct BulkUnit {
  using Barrier = Mbarrier;
  using Place = int[4];  // of a tile in its tensor, the innermost axis first

  // A tile whose rows have this many bytes is swizzled, as a GroupUnit's operand is: see swizzled().
  static constexpr int kPanelBytes = 128;
  static AW_DEVICE u32 swizzled(u32 row, u32 byte) { return byte ^ row % 8 * 16; }

  // For one thread. The others may use the barriers after end_init() and the block's next barrier().
  static AW_DEVICE void init(Barrier& barrier, int warps) { mbarrier_init(barrier, warps); }
  static AW_DEVICE void end_init() { fence_mbarrier_init(); }

  // A phase ends when all its warps have arrived, and the bytes that they expect have landed.
  static AW_DEVICE void arrive(Barrier& barrier) {
    if (lane() == 0) mbarrier_arrive(barrier);
  }
  static AW_DEVICE void await_phase(Barrier& barrier, u32 parity) { mbarrier_wait_parity(barrier, parity); }

  static AW_DEVICE bool leads() { return elect(); }  // true in one lane

  // These are for that lane. A tile's bytes outside the tensor become zeros, and count too.
  static AW_DEVICE void arrive_expecting(Barrier& barrier, int bytes) { mbarrier_arrive_expect_tx(barrier, bytes); }
  static AW_DEVICE void copy(void* to, const TensorMap& map, const Place& at, Barrier& barrier, bool once = false) {
    once ? copy_tensor_tile_once(to, map, at, barrier) : copy_tensor_tile(to, map, at, barrier);
  }
  static AW_DEVICE void prefetch(const TensorMap& map) { prefetch_tensor_map(map); }

  // Between a warp's own stores to shared memory and its arrival, if a group instruction will read them.
  static AW_DEVICE void publish() {
    fence_proxy_async();
    warp_sync();
  }

  // The warp's index, in a form that the compiler knows to be the same in all lanes.
  static AW_DEVICE int role() { return of_first_lane(warp_index()); }

  // The same for a descriptor, which an instruction takes from the warp's uniform registers.
  static AW_DEVICE unsigned long long uniform(unsigned long long descriptor) {
    return (descriptor & ~0xffffffffull) | u32(of_first_lane(int(descriptor)));
  }

  // In a block of three groups, the one that copies gives most of its registers to the two that multiply.
  // It keeps kKept, a multiple of 16 plus 8.
  template <int kKept = 40>
  static AW_DEVICE void give_registers() {
    setmaxnreg_dec<kKept>();
  }
  template <int kKept = 40>
  static AW_DEVICE void take_registers() {
    setmaxnreg_inc<(3 * 168 - kKept) / 2>();
  }

  // Counts this warp in global memory, and returns the count before. It then sees what the earlier ones wrote.
  static AW_DEVICE int count_warp(u32* counter) {
    warp_sync();
    const int before = of_first_lane(lane() == 0 ? int(atom_add_acq_rel(counter, 1)) : 0);
    warp_sync();
    return before;
  }
  static AW_DEVICE int counted_warps(const u32* counter) {
    const int count = of_first_lane(lane() == 0 ? int(ld_acquire(counter)) : 0);
    warp_sync();
    return count;
  }

  // For each thread. It does not wait for memory.
  static AW_DEVICE void add(float* to, const float (&values)[2]) { red_add_pair(to, values[0], values[1]); }
};

}  // namespace anywarp::native

#endif
