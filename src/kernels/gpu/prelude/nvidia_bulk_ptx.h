// One function per PTX instruction of Hopper's copy engine and its barriers. The simulator replaces this file, as it
// does nvidia_ptx.h.
#pragma once

#include "device/gpu/tensor_map.h"
#include "kernels/gpu/prelude/nvidia_ptx.h"

#if AW_USE_GROUP_MATRIX

#define AW_IN_PLACE __grid_constant__

namespace anywarp::native {

using Mbarrier = unsigned long long;

AW_DEVICE void mbarrier_init(Mbarrier& barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(&barrier)), "r"(arrivals) : "memory");
}

AW_DEVICE void fence_mbarrier_init() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }

AW_DEVICE void mbarrier_arrive(Mbarrier& barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(&barrier)) : "memory");
}

AW_DEVICE void mbarrier_arrive_expect_tx(Mbarrier& barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(&barrier)), "r"(bytes)
               : "memory");
}

// For a whole warp.
AW_DEVICE void mbarrier_wait_parity(Mbarrier& barrier, u32 parity) {
  asm volatile(
      "{.reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra again;}" ::"r"(
          shared_address(&barrier)),
      "r"(parity)
      : "memory");
}

AW_DEVICE void prefetch_tensor_map(const TensorMap& map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map)); }

AW_DEVICE void copy_tensor_tile(void* to, const TensorMap& map, const int (&at)[4], Mbarrier& barrier) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4, %5, %6}], "
      "[%2];" ::"r"(shared_address(to)),
      "l"(&map), "r"(shared_address(&barrier)), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3])
      : "memory");
}

AW_DEVICE void copy_tensor_tile_once(void* to, const TensorMap& map, const int (&at)[4], Mbarrier& barrier) {
  asm volatile(
      "{.reg .b64 policy; createpolicy.fractional.L2::evict_first.b64 policy, 1.0;"
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint "
      "[%0], [%1, {%3, %4, %5, %6}], [%2], policy;}" ::"r"(shared_address(to)),
      "l"(&map), "r"(shared_address(&barrier)), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3])
      : "memory");
}

template <int kRegisters>
AW_DEVICE void setmaxnreg_inc() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

template <int kRegisters>
AW_DEVICE void setmaxnreg_dec() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

AW_DEVICE bool elect() {
  u32 elected;
  asm volatile("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p;}" : "=r"(elected));
  return elected != 0;
}

AW_DEVICE void warp_sync() { __syncwarp(); }
AW_DEVICE int of_first_lane(int value) { return __shfl_sync(0xffffffffu, value, 0); }

AW_DEVICE u32 atom_add_acq_rel(u32* to, u32 value) {
  asm volatile("atom.acq_rel.gpu.global.add.u32 %0, [%1], %0;" : "+r"(value) : "l"(to) : "memory");
  return value;
}

AW_DEVICE u32 ld_acquire(const u32* from) {
  u32 value;
  asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(from) : "memory");
  return value;
}

AW_DEVICE void red_add_pair(float* to, float first, float second) {
  asm volatile("red.global.add.v2.f32 [%0], {%1, %2};" ::"l"(to), "f"(first), "f"(second));
}

}  // namespace anywarp::native

#endif
