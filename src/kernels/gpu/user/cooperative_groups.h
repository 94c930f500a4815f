// The parts of CUDA's cooperative groups that stay within a block. cuda_c.h explains the prefix `aw`.
#pragma once

#include "kernels/gpu/user/lane_group.h"

namespace awcooperative_groups {

// A block, or a tile of up to 32 threads.
class thread_group {
 public:
  AW_DEVICE explicit thread_group(int tile = 0) : tile_(tile) {}

  AW_DEVICE unsigned num_threads() const { return tile_ != 0 ? tile_ : blockDim.x * blockDim.y * blockDim.z; }
  AW_DEVICE unsigned size() const { return num_threads(); }
  AW_DEVICE unsigned thread_rank() const { return anywarp::thread_index() % num_threads(); }
  AW_DEVICE void sync() const {
    if (tile_ == 0) return __syncthreads();
    aw__syncwarp(anywarp::user::LaneGroup::of(tile_).members());
  }

 private:
  int tile_;
};

struct thread_block : thread_group {
  static AW_DEVICE dim3 group_index() { return dim3(blockIdx.x, blockIdx.y, blockIdx.z); }
  static AW_DEVICE dim3 thread_index() { return dim3(threadIdx.x, threadIdx.y, threadIdx.z); }
  static AW_DEVICE dim3 dim_threads() { return dim3(blockDim.x, blockDim.y, blockDim.z); }
  static AW_DEVICE dim3 group_dim() { return dim_threads(); }
};

template <unsigned kSize, class Parent = void>
class thread_block_tile : public thread_group {
  static_assert(kSize <= 32 && (kSize & (kSize - 1)) == 0, "anywarp's tiles have 1, 2, 4, 8, 16 or 32 threads");

 public:
  AW_DEVICE explicit thread_block_tile(unsigned parent_size) : thread_group(kSize), parent_size_(parent_size) {}
  template <class Other>
  AW_DEVICE thread_block_tile(const thread_block_tile<kSize, Other>& other) : thread_block_tile(other.parent_size_) {}

  static AW_DEVICE constexpr unsigned num_threads() { return kSize; }
  static AW_DEVICE constexpr unsigned size() { return kSize; }
  static AW_DEVICE unsigned thread_rank() { return anywarp::thread_index() % kSize; }
  AW_DEVICE unsigned meta_group_rank() const { return anywarp::thread_index() % parent_size_ / kSize; }
  AW_DEVICE unsigned meta_group_size() const { return (parent_size_ + kSize - 1) / kSize; }

#define AW_TILE_SHUFFLE(name)                                      \
  template <class T>                                               \
  AW_DEVICE T name(T value, int by) const {                        \
    return aw__##name##_sync(lanes().members(), value, by, kSize); \
  }
  AW_TILE_SHUFFLE(shfl)
  AW_TILE_SHUFFLE(shfl_up)
  AW_TILE_SHUFFLE(shfl_down)
  AW_TILE_SHUFFLE(shfl_xor)

  template <class T>
  AW_DEVICE unsigned ballot(T predicate) const {
    return aw__ballot_sync(lanes().members(), predicate) >> lanes().first;
  }
  AW_DEVICE int any(int predicate) const { return ballot(predicate) != 0; }
  AW_DEVICE int all(int predicate) const { return ballot(!predicate) == 0; }
  template <class T>
  AW_DEVICE unsigned match_any(T value) const {
    return aw__match_any_sync(lanes().members(), value) >> lanes().first;
  }
  template <class T>
  AW_DEVICE unsigned match_all(T value, int& all_match) const {
    return aw__match_all_sync(lanes().members(), value, &all_match) >> lanes().first;
  }

  static AW_DEVICE anywarp::user::LaneGroup lanes() { return anywarp::user::LaneGroup::of(kSize); }

 private:
  template <unsigned, class>
  friend class thread_block_tile;

  unsigned parent_size_;
};

struct grid_group {
  static AW_DEVICE dim3 block_index() { return thread_block::group_index(); }
  static AW_DEVICE dim3 dim_blocks() { return dim3(gridDim.x, gridDim.y, gridDim.z); }
  static AW_DEVICE dim3 group_dim() { return dim_blocks(); }
  static AW_DEVICE aw_ull num_blocks() { return aw_ull(gridDim.x) * gridDim.y * gridDim.z; }
  static AW_DEVICE aw_ull block_rank() {
    return (aw_ull(blockIdx.z) * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  }
  static AW_DEVICE aw_ull num_threads() { return num_blocks() * thread_block().size(); }
  static AW_DEVICE aw_ull size() { return num_threads(); }
  static AW_DEVICE aw_ull thread_rank() { return block_rank() * thread_block().size() + anywarp::thread_index(); }

  template <class T = char>
  static AW_DEVICE void sync() {
    static_assert(sizeof(T) == 0, "not every card can make a whole grid wait; split the kernel in two");
  }
};

AW_DEVICE thread_block this_thread_block() { return thread_block(); }
AW_DEVICE grid_group this_grid() { return {}; }
AW_DEVICE thread_block_tile<1> this_thread() { return thread_block_tile<1>(thread_block().size()); }

template <unsigned kSize, class Parent>
AW_DEVICE thread_block_tile<kSize, Parent> tiled_partition(const Parent& parent) {
  return thread_block_tile<kSize, Parent>(parent.size());
}
AW_DEVICE thread_group tiled_partition(const thread_group&, unsigned size) { return thread_group(size); }

template <class Group>
AW_DEVICE void sync(const Group& group) {
  group.sync();
}

// `less` and `greater` give the value, not a truth.
#define AW_GROUP_OPERATION(name, result)                      \
  template <class T>                                          \
  struct name {                                               \
    AW_DEVICE T operator()(T a, T b) const { return result; } \
  };
AW_GROUP_OPERATION(plus, a + b)
AW_GROUP_OPERATION(less, b < a ? b : a)
AW_GROUP_OPERATION(greater, a < b ? b : a)
AW_GROUP_OPERATION(bit_and, (a & b))
AW_GROUP_OPERATION(bit_or, (a | b))
AW_GROUP_OPERATION(bit_xor, (a ^ b))

template <class Tile, class T, class Combine>
AW_DEVICE T reduce(const Tile& tile, T value, Combine combine) {
  return tile.shfl(tile.lanes().reduce(value, combine, tile.size()), 0);
}

template <class Tile, class T, class Combine = plus<T>>
AW_DEVICE T inclusive_scan(const Tile& tile, T value, Combine combine = Combine()) {
  return tile.lanes().inclusive_scan(value, combine);
}

template <class Tile, class T, class Combine = plus<T>>
AW_DEVICE T exclusive_scan(const Tile& tile, T value, Combine combine = Combine()) {
  const T before = tile.shfl_up(inclusive_scan(tile, value, combine), 1);
  return tile.thread_rank() == 0 ? T{} : before;
}

}  // namespace awcooperative_groups
