// How a kernel reaches the simulator.
#pragma once

#include "device/sim/abi.h"

// For the simulator's own code in a kernel, whose accesses are not the kernel's. Such a function is never inlined into
// checked code, and can itself inline only what is marked AW_SIM_INLINE.
#define AW_SIM_UNCHECKED __attribute__((no_sanitize("thread", "alignment")))
#define AW_SIM_INLINE AW_SIM_UNCHECKED __attribute__((always_inline)) inline
#define AW_SIM_EXPORT extern "C" __attribute__((visibility("default")))

namespace anywarp::sim {

AW_SIM_INLINE Address stack_address() { return Address(__builtin_frame_address(0)); }
AW_SIM_INLINE Core& core() { return *reinterpret_cast<Core*>(stack_address() & -kArenaBytes); }
AW_SIM_INLINE int own_lane() { return int(core().thread % AW_SIM_LANES); }
AW_SIM_INLINE void wait(Wait reason) { core().wait(&core(), reason); }
AW_SIM_UNCHECKED inline void fail(const char* reason) { core().fail(&core(), reason); }

template <class T>
struct Lanes {
  char (*slots)[kSlotBytes];
  AW_SIM_INLINE T& operator[](int lane) const { return *reinterpret_cast<T*>(slots[lane]); }
};

// Waits for the whole warp, then returns what every lane gave.
template <class T>
AW_SIM_INLINE Lanes<T> exchange(const T& mine, Wait reason = kExchange) {
  static_assert(sizeof(T) <= kSlotBytes);
  const Lanes<T> lanes = {core().slots};
  lanes[own_lane()] = mine;
  wait(reason);
  return lanes;
}

}  // namespace anywarp::sim
