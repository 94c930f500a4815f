// NVIDIA's builtins, and a model of each PTX instruction that the prelude uses, written from the PTX manual's figures.
#pragma once
#pragma replaces "kernels/gpu/prelude/nvidia_ptx.h"

#include "device/sim/builtins/common.h"
#include "kernels/gpu/dialect.h"

#define __CUDA_ARCH__ 900

template <class T>
T __shfl_xor_sync(unsigned, T value, int mask, int width = 32) {
  return anywarp::sim::shuffle_xor(value, mask, width);
}

namespace anywarp::native {

inline float widen_f16(u16 bits) { return sim::from_float16(bits); }
inline u32 pack_f16(float low, float high) { return sim::to_float16(low) | u32(sim::to_float16(high)) << 16; }
inline u32 pack_bf16(float low, float high) { return sim::to_bfloat16(low) | u32(sim::to_bfloat16(high)) << 16; }
inline float exp2(float x) { return exp2f(x); }
inline void prefetch(const void*) {}
inline Vector load_streaming(const void* from) { return *static_cast<const Vector*>(from); }

inline void copy_async(void* to, const void* from, bool valid) {
  sim::self->copy_async(sim::self, to, valid ? from : nullptr);
}
inline void commit_copies() { sim::self->commit_copies(sim::self); }
template <int N>
void await_copies() {
  sim::self->await_copies(sim::self, N);
}

// Kernels run one after another here.
inline void release_next_kernel() {}
inline void await_previous_kernel() {}

// Lanes 8 i to 8 i + 7 name the rows of matrix i, which lands in word i: four lanes to a row, two elements each.
inline Words<4> load_matrices(const void* row, bool transposed) {
  struct alignas(16) Row {
    u16 element[8];
  };
  const sim::Lanes<Row> rows = sim::exchange(*static_cast<const Row*>(row));
  const int across = sim::own_lane() / 4, along = sim::own_lane() % 4 * 2;
  Words<4> result = {};
  for (int i = 0; i < 4; ++i) {
    for (int half = 0; half < 2; ++half) {
      const u32 value =
          transposed ? rows[8 * i + along + half].element[across] : rows[8 * i + across].element[along + half];
      result.word[i] |= value << 16 * half;
    }
  }
  return result;
}
inline Words<4> ldmatrix(const void* row) { return load_matrices(row, false); }
inline Words<4> ldmatrix_transposed(const void* row) { return load_matrices(row, true); }

template <class T>
void mma_m16n8k16(T, float* c, const Words<4>& a, u32 b0, u32 b1) {
  struct Inputs {
    float a[8], b[4];
  } mine;
  const u32 words[6] = {a.word[0], a.word[1], a.word[2], a.word[3], b0, b1};
  for (int i = 0; i < 12; ++i) {
    const u16 bits = u16(words[i / 2] >> i % 2 * 16);
    (i < 8 ? mine.a[i] : mine.b[i - 8]) = kSame<T, f16> ? sim::from_float16(bits) : sim::from_bfloat16(bits);
  }
  const sim::Lanes<Inputs> lanes = sim::exchange(mine);
  for (int i = 0; i < 4; ++i) {
    const int row = sim::own_lane() / 4 + i / 2 * 8, col = sim::own_lane() % 4 * 2 + i % 2;
    for (int k = 0; k < 16; ++k) {
      c[i] += lanes[row % 8 * 4 + k % 8 / 2].a[k / 8 * 4 + row / 8 * 2 + k % 2] *
              lanes[col * 4 + k % 8 / 2].b[k / 8 * 2 + k % 2];
    }
  }
}

}  // namespace anywarp::native
