// Hopper's products by a group of four warps. They read B straight from shared memory, and A from there or from
// registers.
#pragma once

#include "kernels/gpu/prelude/nvidia_ptx.h"

#if AW_USE_GROUP_MATRIX

namespace anywarp::native {

// One instruction adds to kRows x kCols sums. Each warp has 16 of the rows, as tiles of MatrixUnit side by side.
struct GroupUnit {
  static constexpr int kWarps = 4;
  static constexpr int kRows = 64;
  static constexpr int kCols = 128;
  static constexpr int kMostCols = 256;    // of multiply()
  static constexpr int kAlignment = 1024;  // bytes, of an operand

  // Of the group in its block. All lanes call it: the shuffle lets the compiler keep descriptors in uniform registers.
  static AW_DEVICE int index() { return __shfl_sync(0xffffffffu, warp_index() / kWarps, 0); }

  template <class T>
  static AW_DEVICE T* aligned(T* place) {
    return place + (0u - shared_address(place)) % kAlignment / sizeof(T);
  }

  // An operand of 16-bit elements is a row of panels, each 128 or 64 bytes wide. Within a row of a panel the Vectors
  // are permuted, by the row's place among those that share banks with it.
  template <int kHeight, int kWidth>
  struct Operand {
    static_assert(kWidth % 32 == 0 && kHeight % 16 == 0);
    static constexpr int kPanel = kWidth % 64 == 0 ? 64 : 32;

    static AW_DEVICE u32 unpermuted(u32 row, u32 col) { return (col / kPanel * kHeight + row) * kPanel + col % kPanel; }
    static AW_DEVICE int offset(u32 row, u32 col) {
      const u32 shift = row / (64 / kPanel) % (kPanel / 8) * 8;
      return int(unpermuted(row, col / kPanel * kPanel) + (col % kPanel ^ shift));
    }

    // The manual's matrix descriptor. In units of 16 bytes: the start, the step between panels, and that between groups
    // of 8 rows. Then the permutation.
    static AW_DEVICE unsigned long long descriptor(const void* data, int row, int col) {
      const u32 start = (shared_address(data) + 2 * unpermuted(row, col)) / 16 % 0x4000;
      constexpr unsigned long long kHigh = kPanel | (kPanel == 64 ? 1u : 2u) << 30;
      return kHigh << 32 | u32(kHeight * kPanel / 8) << 16 | start;
    }

    // That many rows and columns further on. If `from` lies inside a panel, `col` must stay there.
    static AW_DEVICE unsigned long long moved(unsigned long long from, int row, int col) {
      return from >> 32 << 32 | (u32(from) + unpermuted(row, col) / 8);
    }
  };

  // The descriptor of what lies that many elements further on. It adds in 32 bits, which is all that can change.
  static AW_DEVICE unsigned long long further(unsigned long long descriptor, u32 elements) {
    return (descriptor & ~0xffffffffull) | u32(u32(descriptor) + elements / 8);
  }

  // After the barrier that follows the operands' writes.
  static AW_DEVICE void begin() { wgmma_begin(); }

  // Without kAdds, it replaces the sums. kWidth is a power of two, from 16 to kMostCols.
  template <bool kDepthFirstA, bool kDepthFirstB, bool kAdds = true, int kWidth = kCols, class T>
  static AW_DEVICE void multiply(T type, float* sums, unsigned long long a, unsigned long long b) {
    wgmma_from_shared<kWidth, kDepthFirstA, kDepthFirstB, kAdds>(type, sums, a, b);
  }

  // barrier(), which the groups of a block may reach in different branches.
  template <int kBlockThreads>
  static AW_DEVICE void meet() {
    bar_sync<kBlockThreads>();
  }

  static AW_DEVICE void commit() { wgmma_commit(); }

  // The sums must be left alone until this returns.
  template <int kCount>
  static AW_DEVICE void end(float (&sums)[kCount]) {
    wgmma_end(sums);
  }

  // ---- With A in registers, as a MatrixUnit takes it. The caller commits, and waits before it reuses anything ----

  // Between a thread's writes of B and the barrier that follows them.
  static AW_DEVICE void publish() { fence_proxy_async(); }

  // Between a thread's own use of the sums and the next product, if publish() has followed the operands' writes.
  static AW_DEVICE void resume() { wgmma_fence(); }

  // Between computing operands and the first multiply_held() that takes them.
  template <int kCount>
  static AW_DEVICE void hold(Words<4> (&operands)[kCount]) {
    AW_UNROLL
    for (int i = 0; i < 4 * kCount; ++i) pin(operands[i / 4].word[i % 4]);
    wgmma_fence();
  }

  // Starts to add to kTiles tiles side by side. `b` describes an Operand whose panels are 128 bytes wide.
  template <int kTiles, bool kDepthFirstB = false, bool kAdds = true, class T, class Tile>
  static AW_DEVICE void multiply_held(T type, Tile* sums, const Words<4>& a, unsigned long long b) {
    constexpr int kNow = kTiles >= 16 ? 16 : kTiles >= 8 ? 8 : kTiles >= 4 ? 4 : kTiles >= 2 ? 2 : 1;
    static_assert(kTiles == kNow || !kDepthFirstB, "such an operand takes one instruction");
    wgmma_from_registers<16 * kNow, kDepthFirstB, kAdds>(type, sums, a, b);
    if constexpr (kTiles > kNow)
      multiply_held<kTiles - kNow, false, kAdds>(type, sums + kNow, a, further(b, kNow * 16 * 64));
  }

  // Returns when at most kPending commits are unfinished.
  template <int kPending>
  static AW_DEVICE void await() {
    wgmma_wait<kPending>();
  }

  // For sums: after they are zeroed, and after the last await().
  template <class T, int kCount>
  static AW_DEVICE void settle(T (&sums)[kCount]) {
    AW_UNROLL
    for (int i = 0; i < kCount; ++i) pin(sums[i]);
  }
};

}  // namespace anywarp::native

#endif
