// CUDA's functions of warps and blocks. cuda_c.h explains the prefix `aw`. A warp always has 32 lanes: on a card with
// 64, each half is one. `members` has a bit for each lane that takes part, and lanes that have ended are left out.
#pragma once

#include "kernels/gpu/user/intrinsics.h"

// On a card the lanes meet by themselves. The simulator defines this to make them.
#ifndef AW_CONVERGE
#define AW_CONVERGE(members)
#endif

namespace anywarp::user {

constexpr int kLanes = 32;

AW_DEVICE int own_lane() { return thread_index() % kLanes; }

#if AW_USE_SHUFFLE

template <class T>
AW_DEVICE T value_of_lane(u32 members, T value, int source) {
  int words[divide_up(sizeof(T), 4)] = {};
  copy_bytes<sizeof(T)>(words, &value);
  for (int& word : words) {
    AW_CONVERGE(members);
    word = native::shuffle_xor_among(members, word, source ^ own_lane());
  }
  copy_bytes<sizeof(T)>(&value, words);
  return value;
}

#endif
#if AW_USE_SHUFFLE && AW_USE_BALLOT

AW_DEVICE u32 lanes_where(u32 members, bool predicate) {
  AW_CONVERGE(members);
  return native::ballot(members, int(predicate)) & members;
}

// Combines the values of all members.
template <class T, class Combine>
AW_DEVICE T fold_lanes(u32 members, T value, Combine combine) {
  u32 left = lanes_where(members, true);
  if (left == ~0u) {
    for (int step = 1; step < kLanes; step *= 2)
      value = combine(value, value_of_lane(members, value, own_lane() ^ step));
    return value;
  }
  T total = value_of_lane(members, value, __ffs(int(left)) - 1);
  while ((left &= left - 1) != 0) total = combine(total, value_of_lane(members, value, __ffs(int(left)) - 1));
  return total;
}

#endif

}  // namespace anywarp::user

#if AW_USE_SHUFFLE

// As in the hardware, only the five low bits of a lane's number or distance count.
#define AW_SHUFFLE(name, source)                                                        \
  template <class T>                                                                    \
  AW_DEVICE T aw##name(unsigned members, T value, int given, int width = 32) {          \
    const int lane = anywarp::user::own_lane(), first = lane & -width, by = given & 31; \
    return anywarp::user::value_of_lane(members, value, source);                        \
  }
AW_SHUFFLE(__shfl_sync, first + (by & (width - 1)))
AW_SHUFFLE(__shfl_up_sync, lane - by >= first ? lane - by : lane)
AW_SHUFFLE(__shfl_down_sync, lane + by < first + width ? lane + by : lane)
AW_SHUFFLE(__shfl_xor_sync, (lane ^ by) < first + width ? lane ^ by : lane)

AW_DEVICE void aw__syncwarp(unsigned members = ~0u) {
  __threadfence_block();
  anywarp::user::value_of_lane(members, 0, anywarp::user::own_lane());
  __threadfence_block();
}

#else  // the compiler's message then gives the reason
#define aw__shfl_sync shuffles_are_off_on_this_card_see_anywarp_doctor
#define aw__shfl_up_sync aw__shfl_sync
#define aw__shfl_down_sync aw__shfl_sync
#define aw__shfl_xor_sync aw__shfl_sync
#define aw__syncwarp aw__shfl_sync
#endif

#if AW_USE_SHUFFLE && AW_USE_BALLOT

AW_DEVICE unsigned aw__ballot_sync(unsigned members, int predicate) {
  return anywarp::user::lanes_where(members, predicate != 0);
}
AW_DEVICE int aw__any_sync(unsigned members, int predicate) { return aw__ballot_sync(members, predicate) != 0; }
AW_DEVICE int aw__all_sync(unsigned members, int predicate) { return !aw__any_sync(members, !predicate); }
AW_DEVICE int aw__uni_sync(unsigned members, int predicate) {
  return aw__any_sync(members, predicate) != aw__any_sync(members, !predicate);
}

// Values match if their bits do.
template <class T>
AW_DEVICE unsigned aw__match_any_sync(unsigned members, T value) {
  static_assert(sizeof(T) <= 8, "lanes are matched by a number");
  aw_ull bits = 0;
  anywarp::copy_bytes<sizeof(T)>(&bits, &value);
  unsigned matches = 0;
  for (unsigned left = aw__ballot_sync(members, 1); left != 0; left &= left - 1) {
    const int lane = aw__ffs(left) - 1;
    matches |= unsigned(anywarp::user::value_of_lane(members, bits, lane) == bits) << lane;
  }
  return matches;
}
template <class T>
AW_DEVICE unsigned aw__match_all_sync(unsigned members, T value, int* all_match) {
  *all_match = aw__match_any_sync(members, value) == aw__ballot_sync(members, 1);
  return *all_match ? members : 0;
}

#define AW_LANE_REDUCTION(name, T, combined)                                             \
  AW_DEVICE T aw##name(unsigned members, T value) {                                      \
    return anywarp::user::fold_lanes(members, value, [](T a, T b) { return combined; }); \
  }
AW_LANE_REDUCTION(__reduce_add_sync, int, int(0u + a + b))
AW_LANE_REDUCTION(__reduce_min_sync, int, aw_min(a, b))
AW_LANE_REDUCTION(__reduce_max_sync, int, aw_max(a, b))
AW_LANE_REDUCTION(__reduce_add_sync, unsigned, a + b)
AW_LANE_REDUCTION(__reduce_min_sync, unsigned, aw_min(a, b))
AW_LANE_REDUCTION(__reduce_max_sync, unsigned, aw_max(a, b))
AW_LANE_REDUCTION(__reduce_and_sync, unsigned, (a & b))
AW_LANE_REDUCTION(__reduce_or_sync, unsigned, (a | b))
AW_LANE_REDUCTION(__reduce_xor_sync, unsigned, (a ^ b))

#else
#define aw__ballot_sync votes_are_off_on_this_card_see_anywarp_doctor
#define aw__any_sync aw__ballot_sync
#define aw__all_sync aw__ballot_sync
#endif

AW_DEVICE void aw__syncthreads() { __syncthreads(); }

// A template, so that only kernels that call it have its shared memory. Any thread may have ended, so all clear it.
template <class Count = int>
AW_DEVICE int aw__syncthreads_count(int predicate) {
  AW_SHARED Count count;
  count = 0;
  __syncthreads();
  if (predicate) atomicAdd(&count, 1);
  __syncthreads();
  const int total = count;
  __syncthreads();
  return total;
}
template <class Count = int>
AW_DEVICE int aw__syncthreads_or(int predicate) {
  return aw__syncthreads_count<Count>(predicate) != 0;
}
template <class Count = int>
AW_DEVICE int aw__syncthreads_and(int predicate) {
  return aw__syncthreads_count<Count>(!predicate) == 0;
}
