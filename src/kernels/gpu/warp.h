// Primitives of warps and blocks. Each has a plain form that works on any card; a prelude may offer a faster one.
#pragma once

#include "kernels/gpu/numbers.h"

namespace anywarp {

// ---- Shuffles and reductions. Every thread of the block takes part, as the plain form has barriers ----

#if AW_USE_SHUFFLE
AW_DEVICE float shuffle_xor(float value, int mask) { return native::shuffle_xor(value, mask); }
AW_DEVICE int shuffle_xor(int value, int mask) { return native::shuffle_xor(value, mask); }
#else
AW_DEVICE int shuffle_xor(int value, int mask) {
  AW_SHARED int offered[kMaxThreads];
  offered[thread_index()] = value;
  barrier();
  value = offered[thread_index() ^ mask];
  barrier();
  return value;
}
AW_DEVICE float shuffle_xor(float value, int mask) {
  return __uint_as_float(u32(shuffle_xor(int(__float_as_uint(value)), mask)));
}
#endif

#if AW_USE_SHUFFLE && !AW_USE_BALLOT
namespace native {
// Only users' kernels take ballots, and there is no plain form for lanes that have branched apart.
template <class T>
AW_DEVICE u32 ballot(u32, T) {
  static_assert(sizeof(T) == 0, "ballots are switched off on this card; `anywarp doctor` says why");
  return 0;
}
}  // namespace native
#endif

struct Sum {
  AW_DEVICE float operator()(float a, float b) const { return a + b; }
};
struct Max {
  AW_DEVICE float operator()(float a, float b) const { return fmaxf(a, b); }
};

// Combines the lanes whose indices differ only in the bits from kFirstMask up to, but without, kEndMask.
template <int kFirstMask = 1, int kEndMask = kWarpSize, class T, class Combine>
AW_DEVICE T warp_reduce(T value, Combine combine) {
  AW_UNROLL
  for (int mask = kFirstMask; mask < kEndMask; mask *= 2) value = combine(value, shuffle_xor(value, mask));
  return value;
}

template <int kBlockThreads, class T, class Combine>
AW_DEVICE T block_reduce(T value, Combine combine) {
  constexpr int kBlockWarps = kBlockThreads / kWarpSize;
  AW_SHARED T of_warp[kBlockWarps];
  value = warp_reduce(value, combine);
  if (lane() == 0) of_warp[warp_index()] = value;
  barrier();
  value = of_warp[0];
  AW_UNROLL
  for (int warp = 1; warp < kBlockWarps; ++warp) value = combine(value, of_warp[warp]);
  barrier();  // the next reduction reuses the slots
  return value;
}

// A value and where it was found. Of equal values the first wins; a NaN never does.
struct Candidate {
  float value;
  int index;
};
struct Best {
  AW_DEVICE Candidate operator()(Candidate a, Candidate b) const {
    return b.value > a.value || (b.value == a.value && b.index < a.index) ? b : a;
  }
};
constexpr int kNoIndex = 0x7fffffff;
AW_DEVICE Candidate no_candidate() { return {-infinity(), kNoIndex}; }
AW_DEVICE Candidate shuffle_xor(Candidate c, int mask) {
  return {shuffle_xor(c.value, mask), shuffle_xor(c.index, mask)};
}

// True in the one block, of `blocks` that share `counter`, that arrives last. It then sees what the others wrote.
// The counter starts at zero and is left so.
AW_DEVICE bool arrives_last(u32* counter, int blocks) {
  AW_SHARED bool last;
  __threadfence();
  barrier();
  if (thread_index() == 0) {
    last = atomicAdd(counter, 1u) == u32(blocks - 1);
    if (last) *counter = 0;
  }
  barrier();
  if (last) __threadfence();
  return last;
}

// ---- Memory ----

// The block's dynamic shared memory.
extern AW_SHARED Vector aw_dynamic_shared[];

template <class Layout, int kLaunchedBytes>
AW_DEVICE Layout& shared_memory() {
  static_assert(sizeof(Layout) <= kLaunchedBytes, "the host asked for less shared memory than the kernel uses");
  return *reinterpret_cast<Layout*>(aw_dynamic_shared);
}

// Whether waiting for a load also waits for all earlier ones.
#ifdef AW_LOADS_IN_ORDER
constexpr bool kLoadsInOrder = true;
#else
constexpr bool kLoadsInOrder = false;
#endif

// For weights: read once, and never written while a step runs.
AW_DEVICE Vector load_streaming(const void* from) {
#ifdef AW_NATIVE_STREAMING_LOAD
  return native::load_streaming(from);
#else
  return *static_cast<const Vector*>(from);
#endif
}

#ifdef AW_NATIVE_VECTORS
AW_DEVICE Vector load_vector(const void* from) {
  const native::WholeVector value = *static_cast<const native::WholeVector*>(from);
  return {{value[0], value[1], value[2], value[3]}};
}

AW_DEVICE void store_vector(void* to, const Vector& value) {
  *static_cast<native::WholeVector*>(to) =
      native::WholeVector{value.word[0], value.word[1], value.word[2], value.word[3]};
}
#else
AW_DEVICE Vector load_vector(const void* from) { return *static_cast<const Vector*>(from); }

AW_DEVICE void store_vector(void* to, const Vector& value) {
  AW_UNROLL
  for (int i = 0; i < 4; ++i) static_cast<Vector*>(to)->word[i] = value.word[i];
}
#endif

// Word by word: clang would keep a struct that is assigned on a condition in scratch memory.
AW_DEVICE Vector load_or_zero(const void* from, bool valid) {
  Vector value = {};
  if (valid) {
    const Vector loaded = load_vector(from);
    AW_UNROLL
    for (int i = 0; i < 4; ++i) value.word[i] = loaded.word[i];
  }
  return value;
}

// A hint that the compiler should move no instruction past this point. To save registers, it might otherwise put a load
// off until its use, and so lose the overlap.
AW_DEVICE void keep_order() {
#ifdef AW_NATIVE_KEEP_ORDER
  native::keep_order();
#endif
}

// A hint that these values should be computed before this point. The compiler might otherwise put that off until their
// use, and keep all their operands in registers.
template <int N>
AW_DEVICE void compute_here(float (&values)[N]) {
#ifdef AW_NATIVE_KEEP_ORDER
  AW_UNROLL
  for (float& value : values) native::compute_here(value);
  keep_order();
#endif
}

// Starts to copy a Vector into shared memory, or to zero it if not `valid` (`from` is then not read). The copies
// started before a commit_copies() form a group; await_copies<N>() returns when at most N groups are unfinished.
// Other threads see the data after a barrier.
#if AW_USE_ASYNC_COPY
AW_DEVICE void copy_async(void* to, const void* from, bool valid) { native::copy_async(to, from, valid); }
AW_DEVICE void commit_copies() { native::commit_copies(); }
template <int N>
AW_DEVICE void await_copies() {
  native::await_copies<N>();
}
#else
AW_DEVICE void copy_async(void* to, const void* from, bool valid) { store_vector(to, load_or_zero(from, valid)); }
AW_DEVICE void commit_copies() {}
template <int N>
AW_DEVICE void await_copies() {}
#endif

// ---- Early launch ----
//
// A kernel may start while the ones before it still run. Until await_previous_kernel() it writes nothing, and reads
// only what no kernel of this step writes: weights, the batch's description, and earlier tokens' keys and values.
#if AW_USE_EARLY_LAUNCH
AW_DEVICE void release_next_kernel() { native::release_next_kernel(); }
AW_DEVICE void await_previous_kernel() { native::await_previous_kernel(); }
#else
AW_DEVICE void release_next_kernel() {}
AW_DEVICE void await_previous_kernel() {}
#endif

// The first line of a kernel that has nothing to fetch early.
AW_DEVICE void begin_kernel() {
  release_next_kernel();
  await_previous_kernel();
}

}  // namespace anywarp
