// In place of kernels/gpu/prelude/nvidia_ptx.h: a model of each instruction, written from the PTX manual's figures.
#pragma once

namespace anywarp::native {

inline float widen_f16(u16 bits) { return sim::from_float16(bits); }
inline u32 pack_f16(float low, float high) { return sim::to_float16(low) | u32(sim::to_float16(high)) << 16; }
inline float exp2(float x) { return exp2f(x); }
inline int dp4a(int a, int b, int sum) { return __dp4a(a, b, sum); }
inline void prefetch(const void*) {}
inline Vector load_streaming(const void* from) { return *static_cast<const Vector*>(from); }

#if __CUDA_ARCH__ == 700
// Lanes 4 p to 4 p + 3 and the four 16 above them make product p. Of those eight, the nth gives row n of A and column n
// of B.
AW_SIM_UNCHECKED inline void mma_m8n8k4(float* c, u32 a0, u32 a1, u32 b0, u32 b1) {
  struct Given {
    float a[4], b[4];
  } own;
  for (int k = 0; k < 4; ++k) {
    own.a[k] = sim::from_float16((k < 2 ? a0 : a1) >> k % 2 * 16);
    own.b[k] = sim::from_float16((k < 2 ? b0 : b1) >> k % 2 * 16);
  }
  const sim::Lanes<Given> given = sim::exchange(own);
  const int lane = sim::own_lane(), first = lane % 16 / 4 * 4;
  for (int i = 0; i < 8; ++i) {
    const int row = (lane & 1) + (i & 2) + (lane < 16 ? 0 : 4), col = (i & 4) + (lane & 2) + (i & 1);
    const Given &left = given[first + row % 4 + row / 4 * 16], &right = given[first + col % 4 + col / 4 * 16];
    for (int k = 0; k < 4; ++k) c[i] += left.a[k] * right.b[k];
  }
}
#endif

#if __CUDA_ARCH__ >= 750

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

// Lane 4 g + t has k = 2 t and 2 t + 1: of rows g and g + 8 of A, and of column g of B. It gets columns 2 t and 2 t + 1
// of the same two rows. The tile's other eight k are zero.
AW_SIM_UNCHECKED inline void mma_m16n8k8(f16, float* c, u32 a0, u32 a1, u32 b) {
  sim::Tiles& tiles = sim::core().tiles;
  const int g = sim::own_lane() / 4, t = sim::own_lane() % 4;
  for (int half = 0; half < 2; ++half) {
    const int k = 2 * t + half;
    tiles.a[g][k] = u16(a0 >> 16 * half);
    tiles.a[g + 8][k] = u16(a1 >> 16 * half);
    tiles.b[k][g] = u16(b >> 16 * half);
    tiles.a[g][k + 8] = tiles.a[g + 8][k + 8] = tiles.b[k + 8][g] = 0;
  }
  sim::wait(sim::kFloat16Product);
  for (int i = 0; i < 4; ++i) c[i] += tiles.product[g + i / 2 * 8][2 * t + i % 2];
}

// Lane 4 g + t has k = 4 t to 4 t + 3 of row g of A and of column g of B. It gets columns 2 t and 2 t + 1 of row g.
AW_SIM_UNCHECKED inline void mma_m8n8k16(int* c, u32 a, u32 b) {
  const sim::Lanes<Words<2>> given = sim::exchange(Words<2>{{a, b}});
  const int g = sim::own_lane() / 4, t = sim::own_lane() % 4;
  for (int i = 0; i < 8; ++i)
    c[i / 4] = dp4a(given[4 * g + i % 4].word[0], given[4 * (2 * t + i / 4) + i % 4].word[1], c[i / 4]);
}

#endif

#if __CUDA_ARCH__ >= 800

inline u32 round_to_bf16(float value) {
  const u32 bits = __float_as_uint(value);
  return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
inline u32 pack_bf16(float low, float high) { return round_to_bf16(low) | round_to_bf16(high) << 16; }

inline u32 fma_bf16x2(u32 a, u32 b, u32 c) {
  const auto low = [](u32 pair) { return __uint_as_float(pair << 16); };
  return pack_bf16(low(a) * low(b) + low(c), low(a >> 16) * low(b >> 16) + low(c >> 16));
}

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

// Lane 4 g + t has pairs along k that start at 2 t and 2 t + 8: of rows g and g + 8 of A, and of column g of B. It gets
// columns 2 t and 2 t + 1 of the same two rows.
template <class T, class Sum>
AW_SIM_UNCHECKED void mma_m16n8k16(T, Sum* c, const Words<4>& a, u32 b0, u32 b1) {
  sim::Tiles& tiles = sim::core().tiles;
  const int g = sim::own_lane() / 4, t = sim::own_lane() % 4;
  for (int half = 0; half < 2; ++half) {
    for (int i = 0; i < 4; ++i) tiles.a[g + i % 2 * 8][2 * t + i / 2 * 8 + half] = u16(a.word[i] >> 16 * half);
    tiles.b[2 * t + half][g] = u16(b0 >> 16 * half);
    tiles.b[2 * t + 8 + half][g] = u16(b1 >> 16 * half);
  }
  sim::wait(kSame<T, f16> ? sim::kFloat16Product : kSame<T, bf16> ? sim::kBFloat16Product : sim::kInt8Product);
  for (int i = 0; i < 4; ++i) c[i] += Sum(tiles.product[g + i / 2 * 8][2 * t + i % 2]);
}

// Its runs of four bytes start at 4 t and 4 t + 16, which are the places of those pairs.
inline void mma_m16n8k32(int* c, const Words<4>& a, u32 b0, u32 b1) { mma_m16n8k16(i8x2{}, c, a, b0, b1); }

#endif

#if __CUDA_ARCH__ >= 900
// Kernels run one after another here.
inline void release_next_kernel() {}
inline void await_previous_kernel() {}
#endif

#if AW_USE_GROUP_MATRIX
}  // namespace anywarp::native

namespace anywarp {
extern __shared__ Vector aw_dynamic_shared[];
}

namespace anywarp::native {

// The block's shared memory starts one Vector into the address space, so that a kernel must align its operands itself.
AW_SIM_INLINE const char* shared_origin() { return reinterpret_cast<const char*>(aw_sim_dynamic_shared) - 16; }
AW_SIM_UNCHECKED inline u32 shared_address(const void* pointer) {
  return u32(static_cast<const char*>(pointer) - shared_origin());
}

// A product reads shared memory and changes its sums only when it is awaited, which is the latest that a card may.
template <class Product>
AW_SIM_UNCHECKED void start_product(const Product& product) {
  static_assert(sizeof product <= sim::kProductBytes);
  sim::core().start_product(&sim::core(), Product::finish, &product, sizeof product);
}
AW_SIM_UNCHECKED inline void wgmma_commit() { sim::core().commit_products(&sim::core()); }
template <int kPending>
AW_SIM_UNCHECKED void wgmma_wait() {
  sim::core().await_products(&sim::core(), kPending);
}
template <int kCount>
void wgmma_end(float (&)[kCount]) {
  wgmma_wait<0>();
}

template <int kCount>
AW_SIM_UNCHECKED void bar_sync() {
  if (kCount != sim::core().block_size.x)
    sim::fail("used a barrier for a part of the block, which the simulator lacks");
  sim::wait(sim::kBarrier);
}

inline void wgmma_begin() {}
inline void fence_proxy_async() {}
inline void wgmma_fence() {}
template <class T>
void pin(T&) {}

// It has 4 bits of exponent, with a bias of 7, and 3 of mantissa. If all seven are set, it is NaN.
inline float from_e4m3(u32 code) {
  if ((code & 0x7f) == 0x7f) return __builtin_nanf("");
  return 256 * sim::from_float16((code & 0x80) << 8 | (code & 0x7f) << 7);
}

inline u32 pack_e4m3(float low, float high) {
  const auto nearest = [](float value) {
    u32 code = 0;
    for (const float size = fabsf(value); code < 0x7e; ++code) {
      const float middle = (from_e4m3(code) + from_e4m3(code + 1)) / 2;
      if (size < middle || (size == middle && code % 2 == 0)) break;
    }
    return code | (value < 0 ? 0x80 : 0);
  };
  return nearest(low) | nearest(high) << 8;
}

// The values along k of one row of A or column of B: 16 of 16 bits, or 32 of 8.
template <class T>
struct Line {
  static constexpr int kLength = kSame<T, i8x2> || kSame<T, f8x2> ? 32 : 16;
  float values[kLength];

  AW_SIM_UNCHECKED void set(u32 k, u16 bits) {
    if constexpr (kSame<T, i8x2>) {
      for (int i = 0; i < 2; ++i) values[2 * k + i] = static_cast<signed char>(bits >> 8 * i);
    } else if constexpr (kSame<T, f8x2>) {
      for (int i = 0; i < 2; ++i) values[2 * k + i] = from_e4m3(bits >> 8 * i);
    } else {
      values[k] = kSame<T, f16> ? sim::from_float16(bits) : __builtin_bit_cast(float, u32(bits) << 16);
    }
  }

  // The swizzle XORs bits 7 and up of an address into 4 and up.
  template <bool kTransposed>
  AW_SIM_UNCHECKED void load(unsigned long long descriptor, u32 index) {
    const auto field = [descriptor](int first) { return u32(descriptor >> first & 0x3fff) * 16; };
    const u32 start = field(0), leading = field(16), stride = field(32), mode = u32(descriptor >> 62);
    if (mode == 0) sim::fail("used a matrix layout that the simulator lacks");
    const u32 width = 256 >> mode;  // bytes
    for (u32 k = 0; k < 16; ++k) {
      const u32 row = kTransposed ? k : index, byte = 2 * (kTransposed ? index : k);
      const u32 address = start + byte / width * leading + row / 8 * stride + row % 8 * width + byte % width;
      const auto* element = reinterpret_cast<const u16*>(shared_origin() + (address ^ (address >> 3 & (width - 16))));
      if (k == 0 || k == 15) sim::check(element, sizeof *element, false);
      set(k, *element);
    }
  }

  AW_SIM_UNCHECKED float dot(const Line& other) const {
    float sum = 0;
    for (int k = 0; k < kLength; ++k) sum += values[k] * other.values[k];
    return sum;
  }
};

// Lane 4 g + t of warp w gets rows 16 w + g and 8 more, in columns 2 t and 2 t + 1 of every 8.
template <int kCols, bool kTransposedB, bool kAdds, class T, class Sum>
AW_SIM_UNCHECKED void multiply_rows(Sum* c, const Line<T> (&rows)[2], unsigned long long b) {
  Line<T> column;
  for (u32 j = 0; j < kCols / 4; ++j) {
    column.template load<kTransposedB>(b, j / 2 * 8 + sim::own_lane() % 4 * 2 + j % 2);
    for (u32 i = 0; i < 2; ++i) {
      Sum& sum = c[j / 2 * 4 + 2 * i + j % 2];
      sum = (kAdds ? sum : 0) + Sum(rows[i].dot(column));
    }
  }
}

template <int kCols, bool kTransposedA, bool kTransposedB, bool kAdds, class T>
struct SharedProduct {
  float* c;
  unsigned long long a, b;

  AW_SIM_UNCHECKED static void finish(const void* started) {
    const auto& self = *static_cast<const SharedProduct*>(started);
    const u32 thread = sim::core().thread % 128;
    Line<T> rows[2];
    for (u32 i = 0; i < 2; ++i) rows[i].template load<kTransposedA>(self.a, thread / 32 * 16 + thread % 32 / 4 + 8 * i);
    multiply_rows<kCols, kTransposedB, kAdds>(self.c, rows, self.b);
  }
};

template <int kCols, bool kTransposedA, bool kTransposedB, bool kAdds, class T>
AW_SIM_UNCHECKED void wgmma_from_shared(T, float* c, unsigned long long a, unsigned long long b) {
  start_product(SharedProduct<kCols, kTransposedA, kTransposedB, kAdds, T>{c, a, b});
}

template <int kCols, bool kTransposedB, bool kAdds, class T, class Sum>
struct HeldProduct {
  Sum* c;
  unsigned long long b;
  Line<T> rows[2];

  AW_SIM_UNCHECKED static void finish(const void* started) {
    const auto& self = *static_cast<const HeldProduct*>(started);
    multiply_rows<kCols, kTransposedB, kAdds>(self.c, self.rows, self.b);
  }
};

// Each warp has its rows of A in registers, as mma takes them.
template <int kCols, bool kTransposedB, bool kAdds, class T, class Tile>
AW_SIM_UNCHECKED void wgmma_from_registers(T, Tile* c, const Words<4>& a, unsigned long long b) {
  const sim::Lanes<Words<4>> given = sim::exchange(a);
  HeldProduct<kCols, kTransposedB, kAdds, T, decltype(+c->share[0])> product{c->share, b, {}};
  for (u32 k = 0; k < 16; ++k) {
    const Words<4>& words = given[sim::own_lane() / 4 * 4 + k % 8 / 2];
    for (u32 i = 0; i < 2; ++i) product.rows[i].set(k, u16(words.word[i + k / 8 * 2] >> k % 2 * 16));
  }
  start_product(product);
}
#endif

}  // namespace anywarp::native
