// The frame of a ReductionKernel. A team of threads shares each result. If there are few results, several blocks share
// each too: they leave partial values, which a second launch of the same kernel combines.
#pragma once

#include "kernels/gpu/user/elementwise.h"

namespace anywarp::user {

constexpr int kPartialBytes = 128;  // the host cannot know the size of the user's type

struct ReductionPlan {
  i64 results;
  i64 elements;     // of each result, in this launch
  i64 team;         // a power of two
  i64 interleaved;  // neighbouring threads have neighbouring results, rather than elements
  i64 parts;        // the grid's second size
  i64 of_partials;  // this is the second launch
  i64 inputs;       // all elements of the first launch
  void* partials;   // [results, parts]
};

// An input, with the axes that stay apart from those that are reduced.
template <class T, int kKept, int kReduced>
struct Reduced {
  T* data;
  Axes<kKept> kept;
  Axes<kReduced> reduced;

  AW_DEVICE T& operator()(i64 result, i64 element) const {
    return element_at(data, kept.offset_of(result) + reduced.offset_of(element));
  }
};

// The user's `_in_ind` and `_out_ind`.
struct Counted {
  i64 count;

  AW_DEVICE i64 size() const { return count; }
};

template <int kBlock, class T, class Map, class Combine, class Store>
AW_DEVICE void reduce(const ReductionPlan& plan, T identity, Map map, Combine combine, Store store) {
  static_assert(sizeof(T) <= kPartialBytes, "the reduce_type has more than 128 bytes");
  struct Room {
    alignas(T) char bytes[kBlock * sizeof(T)];
  };
  AW_SHARED Room room;
  T* const shared = reinterpret_cast<T*>(room.bytes);
  T* const partials = static_cast<T*>(plan.partials);
  const int thread = thread_index(), team = int(plan.team), teams = kBlock / team;
  const int member = plan.interleaved ? thread / teams : thread % team, spacing = plan.interleaved ? teams : 1;
  const i64 start = i64(block_y()) * team + member, stride = plan.parts * team;

  for (i64 first = i64(block_x()) * teams; first < plan.results; first += i64(grid_x()) * teams) {
    const i64 result = first + (plan.interleaved ? thread % teams : thread / team);
    const i64 end = result < plan.results ? plan.elements : 0;
    // A thread with no element is left out.
    T value = identity;
    if (plan.of_partials) {
      if (start < end) value = partials[result * end + start];
      for (i64 at = start + stride; at < end; at += stride) value = combine(value, partials[result * end + at]);
    } else if (start < end) {
      value = combine(value, map(result, start));
      _Pragma("unroll 4") for (i64 at = start + stride; at < end; at += stride) value = combine(value, map(result, at));
    }
    for (int half_team = team / 2; half_team > 0; half_team /= 2) {
      if (member >= half_team && member < 2 * half_team) shared[thread] = value;
      barrier();
      if (member < half_team && start + half_team < end) value = combine(value, shared[thread + half_team * spacing]);
    }
    if (member == 0 && result < plan.results) {
      if (plan.parts == 1) store(result, value);
      if (plan.parts > 1) partials[result * plan.parts + block_y()] = value;
    }
    barrier();
  }
}

}  // namespace anywarp::user
