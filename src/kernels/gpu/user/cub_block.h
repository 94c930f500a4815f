// CUB's reductions, scans, loads, stores and sort of a block. Its algorithms are accepted by name. All give the same
// results, so there is one of each here. As in CUB, put __syncthreads() between two uses of one TempStorage.
#pragma once

#include "kernels/gpu/user/cub_warp.h"

namespace anywarp::user {

// The caller's warp, in a block whose last warp may be short.
template <int kThreads>
AW_DEVICE LaneGroup warp_of_block() {
  return {0, kThreads % kLanes == 0 ? kLanes : smaller(kLanes, kThreads - thread_index() / kLanes * kLanes)};
}

// So that one function takes a thread's single value, or its array of them.
template <class T>
AW_DEVICE T& item_of(T& value, int) {
  return value;
}
template <class T, int kCount>
AW_DEVICE T& item_of(T (&values)[kCount], int index) {
  return values[index];
}

// The place in the block of a thread's item.
template <bool kStriped, int kThreads, int kItems>
AW_DEVICE int place_of_item(int item) {
  return kStriped ? item * kThreads + thread_index() : thread_index() * kItems + item;
}

// Bits that compare, as unsigned integers, as the keys do.
template <class Key>
AW_DEVICE aw_ull ordered_bits(Key key) {
  constexpr aw_ull kSign = 1ULL << (8 * sizeof(Key) - 1);
  aw_ull bits = 0;
  copy_bytes<sizeof(Key)>(&bits, &key);
  if constexpr (kIsInteger<Key>) {
    return Key(-1) < 1 ? bits ^ kSign : bits;
  } else {
    return bits > kSign ? bits ^ (2 * kSign - 1) : bits | kSign;  // the two zeros are equal
  }
}

}  // namespace anywarp::user

namespace cub {

// clang-format off
enum BlockReduceAlgorithm {
  BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY, BLOCK_REDUCE_RAKING, BLOCK_REDUCE_WARP_REDUCTIONS
};
enum BlockScanAlgorithm { BLOCK_SCAN_RAKING, BLOCK_SCAN_RAKING_MEMOIZE, BLOCK_SCAN_WARP_SCANS };
enum BlockLoadAlgorithm {
  BLOCK_LOAD_DIRECT, BLOCK_LOAD_STRIPED, BLOCK_LOAD_VECTORIZE, BLOCK_LOAD_TRANSPOSE, BLOCK_LOAD_WARP_TRANSPOSE,
  BLOCK_LOAD_WARP_TRANSPOSE_TIMESLICED
};
enum BlockStoreAlgorithm {
  BLOCK_STORE_DIRECT, BLOCK_STORE_STRIPED, BLOCK_STORE_VECTORIZE, BLOCK_STORE_TRANSPOSE, BLOCK_STORE_WARP_TRANSPOSE,
  BLOCK_STORE_WARP_TRANSPOSE_TIMESLICED
};
// clang-format on

// Only thread 0 gets the result.
template <class T, int kX, BlockReduceAlgorithm = BLOCK_REDUCE_WARP_REDUCTIONS, int kY = 1, int kZ = 1, int = 0>
class BlockReduce {
  static constexpr int kThreads = kX * kY * kZ;

 public:
  using TempStorage = anywarp::user::Slots<T, (kThreads + 31) / 32>;

  AW_DEVICE BlockReduce() : of_warp_(own_storage()) {}
  AW_DEVICE explicit BlockReduce(TempStorage& storage) : of_warp_(storage) {}

  // Of the first `count` threads.
  template <class Combine>
  AW_DEVICE T Reduce(T value, Combine combine, int count = kThreads) {
    const int thread = anywarp::thread_index();
    value = anywarp::user::warp_of_block<kThreads>().reduce(value, combine, count - thread / 32 * 32);
    if (thread % 32 == 0) of_warp_[thread / 32] = value;
    __syncthreads();
    for (int warp = 1; thread == 0 && 32 * warp < anywarp::smaller(count, kThreads); ++warp)
      value = combine(value, of_warp_[warp]);
    return value;
  }
  template <int kItems, class Combine>
  AW_DEVICE T Reduce(const T (&values)[kItems], Combine combine) {
    T value = values[0];
    for (int i = 1; i < kItems; ++i) value = combine(value, values[i]);
    return Reduce(value, combine);
  }

  AW_DEVICE T Sum(T value, int count = kThreads) { return Reduce(value, cub::Sum(), count); }
  template <int kItems>
  AW_DEVICE T Sum(const T (&values)[kItems]) {
    return Reduce(values, cub::Sum());
  }

 private:
  static AW_DEVICE TempStorage& own_storage() {
    AW_SHARED TempStorage storage;
    return storage;
  }

  TempStorage& of_warp_;
};

// `in` and `out` are single values or arrays. A last argument either gets the block's total, or is called with it by
// the first warp, and then gives what precedes the block.
template <class T, int kX, BlockScanAlgorithm = BLOCK_SCAN_RAKING, int kY = 1, int kZ = 1, int = 0>
class BlockScan {
  static constexpr int kThreads = kX * kY * kZ, kWarps = (kThreads + 31) / 32;

 public:
  using TempStorage = anywarp::user::Slots<T, kWarps + 1>;

  AW_DEVICE BlockScan() : slots_(own_storage()) {}
  AW_DEVICE explicit BlockScan(TempStorage& storage) : slots_(storage) {}

  template <class In, class Out, class... Last>
  AW_DEVICE void InclusiveSum(const In& in, Out& out, Last&... last) {
    scan<true>(in, out, nullptr, Sum(), last...);
  }
  template <class In, class Out, class... Last>
  AW_DEVICE void ExclusiveSum(const In& in, Out& out, Last&... last) {
    const T zero{};
    scan<false>(in, out, &zero, Sum(), last...);
  }
  template <class In, class Out, class Combine, class... Last>
  AW_DEVICE void InclusiveScan(const In& in, Out& out, Combine combine, Last&... last) {
    scan<true>(in, out, nullptr, combine, last...);
  }
  template <class In, class Out, class Combine, class... Last>
  AW_DEVICE void ExclusiveScan(const In& in, Out& out, T initial, Combine combine, Last&... last) {
    scan<false>(in, out, &initial, combine, last...);
  }
  template <class In, class Out, class Combine, class Prefix>
  AW_DEVICE auto ExclusiveScan(const In& in, Out& out, Combine combine, Prefix& prefix)
      -> decltype(void(combine(T(), T()))) {
    scan<false>(in, out, nullptr, combine, prefix);
  }

 private:
  static AW_DEVICE TempStorage& own_storage() {
    AW_SHARED TempStorage storage;
    return storage;
  }

  AW_DEVICE const T* seed_for(const T&, const T* initial) { return initial; }
  AW_DEVICE const T* seed_for(const T& total, const T* initial, T& result) {
    result = total;
    return initial;
  }
  template <class Prefix>
  AW_DEVICE const T* seed_for(const T& total, const T*, Prefix& prefix) {
    if (anywarp::thread_index() < 32) {
      const T seed = prefix(total);
      if (anywarp::thread_index() == 0) slots_[kWarps] = seed;
    }
    __syncthreads();
    return &slots_[kWarps];
  }

  template <bool kInclusive, class In, class Out, class Combine, class... Last>
  AW_DEVICE void scan(const In& in, Out& out, const T* initial, Combine combine, Last&... last) {
    using anywarp::user::item_of;
    constexpr int kItems = sizeof(Out) / sizeof(T);
    const auto lanes = anywarp::user::warp_of_block<kThreads>();
    const int own_warp = anywarp::thread_index() / 32;
    T running = item_of(in, 0);
    for (int i = 1; i < kItems; ++i) running = combine(running, item_of(in, i));
    running = lanes.inclusive_scan(running, combine);
    if (lanes.rank() == lanes.size - 1) slots_[own_warp] = running;
    running = lanes.value_of(running, lanes.rank() - 1);
    __syncthreads();

    bool started = lanes.rank() > 0;  // whether `running` holds anything
    const auto prepend = [&](const T& earlier) {
      running = started ? T(combine(earlier, running)) : earlier;
      started = true;
    };
    T total = slots_[0];
    for (int warp = 1; warp < kWarps; ++warp) {
      if (warp == own_warp) prepend(total);
      total = combine(total, slots_[warp]);
    }
    if (const T* seed = seed_for(total, initial, last...)) prepend(*seed);
    for (int i = 0; i < kItems; ++i, started = true) {
      const T before = running, item = item_of(in, i);
      running = started ? T(combine(before, item)) : item;
      item_of(out, i) = kInclusive ? running : before;
    }
  }

  TempStorage& slots_;
};

template <class T, int kX, int kItems, BlockLoadAlgorithm kHow = BLOCK_LOAD_DIRECT, int kY = 1, int kZ = 1, int = 0>
struct BlockLoad {
  struct TempStorage {};

  BlockLoad() = default;
  AW_DEVICE explicit BlockLoad(TempStorage&) {}

  template <class Iterator>
  AW_DEVICE void Load(Iterator from, T (&items)[kItems], int count = kX * kY * kZ * kItems) const {
    AW_UNROLL
    for (int i = 0; i < kItems; ++i) {
      const int place = anywarp::user::place_of_item<kHow == BLOCK_LOAD_STRIPED, kX * kY * kZ, kItems>(i);
      if (place < count) items[i] = from[place];
    }
  }
  template <class Iterator, class Filler>
  AW_DEVICE void Load(Iterator from, T (&items)[kItems], int count, Filler filler) const {
    for (T& item : items) item = filler;
    Load(from, items, count);
  }
};

template <class T, int kX, int kItems, BlockStoreAlgorithm kHow = BLOCK_STORE_DIRECT, int kY = 1, int kZ = 1, int = 0>
struct BlockStore {
  struct TempStorage {};

  BlockStore() = default;
  AW_DEVICE explicit BlockStore(TempStorage&) {}

  template <class Iterator>
  AW_DEVICE void Store(Iterator to, T (&items)[kItems], int count = kX * kY * kZ * kItems) const {
    AW_UNROLL
    for (int i = 0; i < kItems; ++i) {
      const int place = anywarp::user::place_of_item<kHow == BLOCK_STORE_STRIPED, kX * kY * kZ, kItems>(i);
      if (place < count) to[place] = items[i];
    }
  }
};

// A stable merge sort. Each item stays in its thread and only learns its place, until all move once at the end.
template <class Key, int kX, int kItems, class Value = NullType, int = 4, bool = true,
          BlockScanAlgorithm = BLOCK_SCAN_WARP_SCANS, int = 0, int kY = 1, int kZ = 1, int = 0>
class BlockRadixSort {
  static constexpr int kThreads = kX * kY * kZ, kCount = kThreads * kItems, kBits = 8 * sizeof(Key);

 public:
  union TempStorage {
    anywarp::user::Slots<Key, kCount> keys;
    anywarp::user::Slots<Value, kCount> values;
  };

  AW_DEVICE BlockRadixSort() : storage_(own_storage()) {}
  AW_DEVICE explicit BlockRadixSort(TempStorage& storage) : storage_(storage) {}

#define AW_CUB_SORT(name, descending, striped)                                                              \
  AW_DEVICE void name(Key(&keys)[kItems], int first_bit = 0, int end_bit = kBits) {                         \
    sort<descending, striped>(keys, nullptr, first_bit, end_bit);                                           \
  }                                                                                                         \
  AW_DEVICE void name(Key(&keys)[kItems], Value(&values)[kItems], int first_bit = 0, int end_bit = kBits) { \
    sort<descending, striped>(keys, values, first_bit, end_bit);                                            \
  }
  AW_CUB_SORT(Sort, false, false)
  AW_CUB_SORT(SortDescending, true, false)
  AW_CUB_SORT(SortBlockedToStriped, false, true)
  AW_CUB_SORT(SortDescendingBlockedToStriped, true, true)

 private:
  static AW_DEVICE TempStorage& own_storage() {
    AW_SHARED TempStorage storage;
    return storage;
  }

  template <bool kDescending, bool kStriped>
  AW_DEVICE void sort(Key* keys, Value* values, int first_bit, int end_bit) {
    const aw_ull mask = end_bit > first_bit ? ~0ULL >> (64 - end_bit + first_bit) << first_bit : 0;
    const auto bits_of = [&](Key key) { return (anywarp::user::ordered_bits(key) ^ -aw_ull(kDescending)) & mask; };
    int places[kItems];
    for (int i = 0; i < kItems; ++i) places[i] = anywarp::thread_index() * kItems + i;
    for (int run = 1; run < kCount; run *= 2) {
      for (int i = 0; i < kItems; ++i) storage_.keys[places[i]] = keys[i];
      __syncthreads();
      for (int i = 0; i < kItems; ++i) {
        const bool is_later = (places[i] & run) != 0;
        const int other_run = (places[i] & -run) ^ run;
        const aw_ull own = bits_of(keys[i]);
        int low = other_run, high = anywarp::smaller(other_run + run, kCount);
        while (low < high) {
          const int middle = (low + high) / 2;
          const aw_ull other = bits_of(storage_.keys[middle]);
          other < own || (is_later && other == own) ? low = middle + 1 : high = middle;
        }
        places[i] = (places[i] & ~run) + low - other_run;
      }
      __syncthreads();
    }
    move<kStriped>(storage_.keys, keys, places);
    if (values == nullptr) return;
    __syncthreads();
    move<kStriped>(storage_.values, values, places);
  }

  template <bool kStriped, class Slots, class Item>
  static AW_DEVICE void move(Slots& slots, Item* items, const int* places) {
    for (int i = 0; i < kItems; ++i) slots[places[i]] = items[i];
    __syncthreads();
    for (int i = 0; i < kItems; ++i) items[i] = slots[anywarp::user::place_of_item<kStriped, kThreads, kItems>(i)];
  }

  TempStorage& storage_;
};

}  // namespace cub
