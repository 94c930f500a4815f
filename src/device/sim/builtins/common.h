// What every CUDA-like compiler predefines, for the host's compiler.
#pragma once

#include "device/sim/abi.h"

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ __thread  // a block's threads are fibers of one host thread
#define threadIdx (anywarp::sim::self->index)
#define blockIdx (anywarp::sim::self->block)
#define blockDim (anywarp::sim::self->block_size)
#define gridDim (anywarp::sim::self->grid_size)

extern "C" {
float cosf(float), sinf(float), expf(float), exp2f(float), logf(float), log1pf(float);
float sqrtf(float), fabsf(float), fmaxf(float, float), fminf(float, float);
}

namespace anywarp::sim {

static __thread Thread* self;

template <class T>
struct Lanes {
  const char* slots;
  const T& operator[](int lane) const { return *reinterpret_cast<const T*>(slots + lane * kExchangeBytes); }
};

// Other fibers run during the call, so `self` is set again after it.
template <class T>
Lanes<T> exchange(const T& mine) {
  static_assert(sizeof(T) <= kExchangeBytes);
  Thread* const thread = self;
  const char* slots = thread->exchange(thread, &mine, sizeof(T));
  self = thread;
  return {slots};
}

inline int own_lane() { return int(self->index.x % kWarpSize); }

// A partner outside the lane's group of `width` gives the lane its own value.
template <class T>
T shuffle_xor(T value, int mask, int width) {
  const int partner = own_lane() ^ mask;
  return exchange(value)[partner / width == own_lane() / width ? partner : own_lane()];
}

inline float from_bfloat16(unsigned short bits) { return __builtin_bit_cast(float, unsigned(bits) << 16); }

inline float from_float16(unsigned short bits) {
  const unsigned exponent = bits >> 10 & 31, fraction = bits & 1023;
  const float magnitude = exponent == 31  ? (fraction ? __builtin_nanf("") : __builtin_inff())
                          : exponent == 0 ? float(fraction) * 0x1p-24f
                                          : __builtin_bit_cast(float, (exponent + 112) << 23 | fraction << 13);
  return bits >> 15 ? -magnitude : magnitude;
}

inline unsigned short to_float16(float value) {
  const unsigned bits = __builtin_bit_cast(unsigned, value), sign = bits >> 16 & 0x8000;
  if (value != value) return 0x7fff;
  if (fabsf(value) >= 65520.0f) return sign | 0x7c00;
  const unsigned biased = bits >> 23 & 255, exponent = biased < 113 ? 113 : biased;
  const float steps = __builtin_rintf(fabsf(value) * __builtin_bit_cast(float, (264 - exponent) << 23));
  return sign | (((exponent - 113) << 10) + unsigned(steps));
}

inline unsigned short to_bfloat16(float value) {
  const unsigned bits = __builtin_bit_cast(unsigned, value);
  return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

template <class Arguments>
void enter(void (*kernel)(Arguments), Thread* thread, const void* arguments) {
  self = thread;
  kernel(*static_cast<const Arguments*>(arguments));
}

}  // namespace anywarp::sim

inline void __syncthreads() {
  anywarp::sim::Thread* const thread = anywarp::sim::self;
  thread->barrier(thread);
  anywarp::sim::self = thread;
}

inline void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
inline unsigned atomicAdd(unsigned* to, unsigned value) { return __atomic_fetch_add(to, value, __ATOMIC_RELAXED); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
inline float __fdividef(float a, float b) { return a / b; }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }

// Called by the checks that -fsanitize=alignment inserts. A card faults where the host would not mind.
extern "C" void __ubsan_handle_type_mismatch_v1(void*, void*) {
  anywarp::sim::self->fail(anywarp::sim::self, "made a misaligned access");
}
