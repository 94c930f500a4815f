// In place of kernels/gpu/prelude/nvidia_bulk_ptx.h: a model of each instruction, written from the PTX manual.
#pragma once

#include "device/sim/builtins/ptx.h"

#if AW_USE_GROUP_MATRIX

#define AW_IN_PLACE

namespace anywarp {
struct TensorMap;
}

namespace anywarp::native {

struct alignas(8) Mbarrier {
  unsigned short phases;  // that have ended
  unsigned char arrivals;
  unsigned char pending;
  int bytes;
};

AW_SIM_UNCHECKED inline void update(Mbarrier& barrier, int arrived, int bytes) {
  sim::check(&barrier, sizeof barrier, true);
  if (barrier.pending < arrived) sim::fail("arrived at a barrier too often");
  barrier.pending -= arrived;
  barrier.bytes += bytes;
  ++sim::core().signals;
  if (barrier.pending > 0 || barrier.bytes != 0) return;
  ++barrier.phases;
  barrier.pending = barrier.arrivals;
}

inline void mbarrier_init(Mbarrier& barrier, int arrivals) {
  barrier = {0, static_cast<unsigned char>(arrivals), static_cast<unsigned char>(arrivals), 0};
}
inline void fence_mbarrier_init() {}
inline void mbarrier_arrive(Mbarrier& barrier) { update(barrier, 1, 0); }
inline void mbarrier_arrive_expect_tx(Mbarrier& barrier, int bytes) { update(barrier, 1, bytes); }

AW_SIM_UNCHECKED inline void mbarrier_wait_parity(Mbarrier& barrier, u32 parity) {
  while (sim::exchange(barrier.phases % 2u == parity)[0]) sim::wait(sim::kSignal);
}

// It lands at once, which is the earliest that a card may. So a stage that is refilled too soon gives a wrong result.
AW_SIM_UNCHECKED inline void copy_tensor_tile(void* to, const TensorMap& map, const int (&at)[4], Mbarrier& barrier) {
  const auto& tiling = reinterpret_cast<const sim::Tiling&>(map);
  const unsigned* const box = tiling.box;
  const u32 first = shared_address(to), bytes = box[0] * box[1] * box[2] * box[3];
  if (first % 128 != 0 || at[0] % 16 != 0) sim::fail("made a misaligned bulk copy");
  sim::check(to, bytes, true);
  for (u32 done = 0; done < bytes; done += 16) {
    const char* from = tiling.data;
    bool inside = true;
    for (u32 axis = 0, rest = done; axis < 4; rest /= box[axis++]) {
      const long index = long(at[axis]) + rest % box[axis];
      inside = inside && index >= 0 && index < long(tiling.sizes[axis]);
      from += index * tiling.strides[axis];
    }
    const u32 address = first + done;
    char* const place = static_cast<char*>(to) - first + (tiling.swizzled ? address ^ (address >> 3 & 0x70) : address);
    const long kept = inside ? long(tiling.sizes[0]) - at[0] - done % box[0] : 0;
    if (inside) sim::check(from, kept < 16 ? kept : 16, false);
    for (int i = 0; i < 16; ++i) place[i] = i < kept ? from[i] : 0;
  }
  update(barrier, 0, -int(bytes));
}
inline void copy_tensor_tile_once(void* to, const TensorMap& map, const int (&at)[4], Mbarrier& barrier) {
  copy_tensor_tile(to, map, at, barrier);
}

inline void prefetch_tensor_map(const TensorMap&) {}
template <int kRegisters>
void setmaxnreg_inc() {}
template <int kRegisters>
void setmaxnreg_dec() {}

inline bool elect() { return lane() == 5; }  // any one lane
AW_SIM_UNCHECKED inline void warp_sync() { sim::wait(sim::kExchange); }
AW_SIM_UNCHECKED inline int of_first_lane(int value) { return sim::exchange(value)[0]; }

AW_SIM_UNCHECKED inline u32 atom_add_acq_rel(u32* to, u32 value) {
  sim::check(to, sizeof *to, true);
  return __atomic_fetch_add(to, value, __ATOMIC_ACQ_REL);
}
AW_SIM_UNCHECKED inline u32 ld_acquire(const u32* from) {
  sim::check(from, sizeof *from, false);
  return __atomic_load_n(from, __ATOMIC_ACQUIRE);
}

inline void red_add_pair(float* to, float first, float second) {
  if (sim::Address(to) % 8 != 0) sim::fail("made a misaligned access");
  atomicAdd(to, first);
  atomicAdd(to + 1, second);
}

}  // namespace anywarp::native

#endif
