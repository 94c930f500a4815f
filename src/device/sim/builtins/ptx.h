// In place of kernels/gpu/prelude/nvidia_ptx.h: a model of each instruction, written from the PTX manual's figures.
#pragma once

namespace anywarp::native {

inline float widen_f16(u16 bits) { return sim::from_float16(bits); }
inline u32 pack_f16(float low, float high) { return sim::to_float16(low) | u32(sim::to_float16(high)) << 16; }
inline float exp2(float x) { return exp2f(x); }
inline int dp4a(int a, int b, int sum) { return __dp4a(a, b, sum); }
inline void prefetch(const void*) {}
inline Vector load_streaming(const void* from) { return *static_cast<const Vector*>(from); }

#if __CUDA_ARCH__ >= 800

inline u32 round_to_bf16(float value) {
  const u32 bits = __float_as_uint(value);
  return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
inline u32 pack_bf16(float low, float high) { return round_to_bf16(low) | round_to_bf16(high) << 16; }

AW_SIM_UNCHECKED inline void copy_async(void* to, const void* from, bool valid) {
  sim::check(to, sizeof(Vector), true);
  if (valid) sim::check(from, sizeof(Vector), false);
  sim::core().copy_async(&sim::core(), to, valid ? from : nullptr);
}
AW_SIM_UNCHECKED inline void commit_copies() { sim::core().commit_copies(&sim::core()); }
template <int N>
AW_SIM_UNCHECKED void await_copies() {
  sim::core().await_copies(&sim::core(), N);
}

// Lanes 8 i to 8 i + 7 name the rows of matrix i, which lands in word i: four lanes to a row, two elements each.
template <bool kTransposed>
AW_SIM_UNCHECKED Words<4> load_matrices(Vector own_row) {
  const sim::Lanes<Vector> rows = sim::exchange(own_row);
  const int across = sim::own_lane() / 4, pair = sim::own_lane() % 4;
  Words<4> result;
  for (int i = 0; i < 4; ++i) {
    if (kTransposed) {
      const u32 low = u16(rows[8 * i + 2 * pair].word[across / 2] >> across % 2 * 16);
      const u32 high = u16(rows[8 * i + 2 * pair + 1].word[across / 2] >> across % 2 * 16);
      result.word[i] = low | high << 16;
    } else {
      result.word[i] = rows[8 * i + across].word[pair];
    }
  }
  return result;
}
inline Words<4> ldmatrix(const void* row) { return load_matrices<false>(*static_cast<const Vector*>(row)); }
inline Words<4> ldmatrix_transposed(const void* row) { return load_matrices<true>(*static_cast<const Vector*>(row)); }

// Lane 4 g + t has pairs along k that start at 2 t and 2 t + 8: of rows g and g + 8 of A, and of column g of B. It gets
// columns 2 t and 2 t + 1 of the same two rows.
template <class T>
AW_SIM_UNCHECKED void mma_m16n8k16(T, float* c, const Words<4>& a, u32 b0, u32 b1) {
  sim::Tiles& tiles = sim::core().tiles;
  const int g = sim::own_lane() / 4, t = sim::own_lane() % 4;
  for (int half = 0; half < 2; ++half) {
    for (int i = 0; i < 4; ++i) tiles.a[g + i % 2 * 8][2 * t + i / 2 * 8 + half] = u16(a.word[i] >> 16 * half);
    tiles.b[2 * t + half][g] = u16(b0 >> 16 * half);
    tiles.b[2 * t + 8 + half][g] = u16(b1 >> 16 * half);
  }
  sim::wait(kSame<T, f16> ? sim::kFloat16Product : sim::kBFloat16Product);
  for (int i = 0; i < 4; ++i) c[i] += tiles.product[g + i / 2 * 8][2 * t + i % 2];
}

#endif

#if __CUDA_ARCH__ >= 900
// Kernels run one after another here.
inline void release_next_kernel() {}
inline void await_previous_kernel() {}
#endif

}  // namespace anywarp::native
