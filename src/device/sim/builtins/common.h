// What every CUDA-like compiler predefines, for the host's compiler.
#pragma once

#include "device/sim/builtins/atomics.h"
#include "device/sim/builtins/libm.h"

#define __device__
#define __global__
#define __forceinline__ inline

// A block's threads are fibers of one host thread. Dynamic shared memory is the simulator's, behind a pointer.
#define __shared__ thread_local
#define aw_dynamic_shared (*aw_sim_dynamic_shared)

// This stands between a kernel's `void` and its name. It ends that declaration, exports the bound, and starts anew.
#define __launch_bounds__(threads, ...) AW_SIM_BOUND(AW_SIM_KERNEL, threads)
#define AW_SIM_BOUND(kernel, threads) AW_SIM_PASTED_BOUND(kernel, threads)
#define AW_SIM_PASTED_BOUND(kernel, threads)               \
  aw_sim_unused();                                         \
  AW_SIM_EXPORT const int aw_sim_bound_##kernel = threads; \
  extern "C" void

// A vendor's file defines AW_SIM_HAS_<name> beside each builtin.
#define __has_builtin(name) AW_SIM_HAS_##name

#define threadIdx (anywarp::sim::Index{anywarp::sim::own_thread(), 0, 0})
#define blockIdx (anywarp::sim::index_of(&anywarp::sim::Core::block))
#define blockDim (anywarp::sim::index_of(&anywarp::sim::Core::block_size))
#define gridDim (anywarp::sim::index_of(&anywarp::sim::Core::grid_size))

namespace anywarp::sim {

// These never change for the thread that asks, so the compiler may ask once.
AW_SIM_UNCHECKED __attribute__((const)) inline unsigned own_thread() { return core().thread; }
AW_SIM_UNCHECKED __attribute__((const)) inline Index index_of(Index Core::*which) { return core().*which; }

// A partner in a later group of `width` lanes gives the lane its own value. `members` has a bit for each lane that
// may take part.
template <class T>
AW_SIM_UNCHECKED T shuffle_xor(T value, int mask, int width, unsigned long members = ~0ul) {
  const int lane = own_lane(), partner = lane ^ mask;
  if (width > AW_SIM_LANES || (width & (width - 1)) != 0) fail("shuffled with a width that the card does not have");
  if ((members >> lane & 1) == 0) fail("shuffled in a lane that the shuffle's mask leaves out");
  return exchange(value)[unsigned(partner) <= unsigned(lane | (width - 1)) ? partner : lane];
}

AW_SIM_UNCHECKED inline unsigned long ballot(int predicate) {
  const Lanes<int> given = exchange(predicate);
  unsigned long bits = 0;
  for (int lane = 0; lane < AW_SIM_LANES; ++lane) bits |= static_cast<unsigned long>(given[lane] != 0) << lane;
  return bits & core().exchanging;
}

// The sum of the products of four bytes, each signed or not.
inline int dot4(bool a_signed, int a, bool b_signed, int b) {
  int sum = 0;
  for (int shift = 0; shift < 32; shift += 8) {
    const int left = a >> shift & 255, right = b >> shift & 255;
    sum += (a_signed ? (left ^ 128) - 128 : left) * (b_signed ? (right ^ 128) - 128 : right);
  }
  return sum;
}

inline int add_wrapping(int a, int b) { return int(unsigned(a) + unsigned(b)); }

inline float from_float16(unsigned short bits) {
  const unsigned exponent = bits >> 10 & 31, fraction = bits & 1023;
  const float magnitude = exponent == 31  ? (fraction ? __builtin_nanf("") : __builtin_inff())
                          : exponent == 0 ? float(fraction) * 0x1p-24f
                                          : __builtin_bit_cast(float, (exponent + 112) << 23 | fraction << 13);
  return __builtin_bit_cast(float, __builtin_bit_cast(unsigned, magnitude) | unsigned(bits) >> 15 << 31);
}

inline unsigned short to_float16(float value) {
  const unsigned bits = __builtin_bit_cast(unsigned, value), sign = bits >> 16 & 0x8000;
  if (value != value) return 0x7fff;
  if (fabsf(value) >= 65520.0f) return sign | 0x7c00;
  const unsigned biased = bits >> 23 & 255, exponent = biased < 113 ? 113 : biased;
  const float steps = __builtin_rintf(fabsf(value) * __builtin_bit_cast(float, (264 - exponent) << 23));
  return sign | (((exponent - 113) << 10) + unsigned(steps));
}

}  // namespace anywarp::sim

AW_SIM_UNCHECKED inline void __syncthreads() { anywarp::sim::wait(anywarp::sim::kBarrier); }
AW_SIM_UNCHECKED inline void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
AW_SIM_UNCHECKED inline void __threadfence_system() { __threadfence(); }

inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
inline float __fdividef(float a, float b) { return a / b; }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
