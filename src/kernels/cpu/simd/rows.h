// Operations on plain rows. kernels.h and primitives.h describe each.
#pragma once

#include "kernels/cpu/primitives.h"
#include "kernels/cpu/simd/types.h"

namespace anywarp::cpu::ANYWARP_SIMD_BUILD {

// Backwards, so that the wider output may start where the input does.
template <class Type>
void widen(float* out, const void* in, int64_t count) {
  const auto convert = [&](int64_t i, int64_t lanes) {
    const std::byte* from = static_cast<const std::byte*>(in) + i * sizeof(typename Type::Element);
    store(out + i, Type::widen(load<typename Type::Vector>(from, lanes)), lanes);
  };
  const int64_t whole = count / kLanes * kLanes;
  if (whole < count) convert(whole, count % kLanes);
  for (int64_t i = whole - kLanes; i >= 0; i -= kLanes) convert(i, kLanes);
}

template <class Type>
void narrow(void* out, const float* in, int64_t count) {
  for_each_vector(count, [&](int64_t i, int64_t lanes) {
    store(static_cast<std::byte*>(out) + i * sizeof(typename Type::Element), Type::narrow(load(in + i, lanes)), lanes);
  });
}

inline void add(float* out, const float* a, const float* b, int64_t count) {
  for_each_vector(count,
                  [&](int64_t i, int64_t lanes) { store(out + i, load(a + i, lanes) + load(b + i, lanes), lanes); });
}

inline void glu(float* out, const float* gate, const float* up, int64_t count, Activation activation) {
  for_each_vector(count, [&](int64_t i, int64_t lanes) {
    store(out + i, activate(load(gate + i, lanes), load(up + i, lanes), activation), lanes);
  });
}

inline float inverse_rms(const float* x, int64_t count, float eps) {
  Floats squares{};
  for_each_vector(count, [&](int64_t i, int64_t lanes) {
    const Floats value = load(x + i, lanes);
    squares = multiply_add(value, value, squares);
  });
  return 1 / __builtin_sqrtf(sum_of(squares) / static_cast<float>(count) + eps);
}

inline void scale(float* out, const float* x, float scale, const float* gain, int64_t count) {
  for_each_vector(count, [&](int64_t i, int64_t lanes) {
    const Floats scaled = load(x + i, lanes) * scale;
    store(out + i, gain != nullptr ? scaled * load(gain + i, lanes) : scaled, lanes);
  });
}

inline void rotate(float* out, const float* x, const float* angles, int head_dim) {
  const int half = head_dim / 2;
  for_each_vector(half, [&](int64_t i, int64_t lanes) {
    const Floats cosine = load(angles + i, lanes);
    const Floats sine = load(angles + half + i, lanes);
    const Floats first = load(x + i, lanes);
    const Floats second = load(x + half + i, lanes);
    store(out + i, first * cosine - second * sine, lanes);
    store(out + half + i, second * cosine + first * sine, lanes);
  });
}

// Vectors find the first block that holds the peak, and only that block is searched for its index.
inline int64_t argmax(const float* x, int64_t count, bool* finite) {
  constexpr int64_t kBlock = 512;
  float peak = -kInfinity;
  int64_t peak_block = 0;
  Words not_finite{};
  for (int64_t block = 0; block < count; block += kBlock) {
    Floats peaks = broadcast(peak);
    for_each_vector(least(kBlock, count - block), [&](int64_t i, int64_t lanes) {
      Floats value = load(x + block + i, lanes);
      not_finite |= Words(value * 0);
      for (int64_t lane = lanes; lane < kLanes; ++lane) value[lane] = -kInfinity;
      peaks = max(value, peaks);
    });
    if (const float block_peak = max_of(peaks); block_peak > peak) {
      peak = block_peak;
      peak_block = block;
    }
  }
  *finite = sum_of(Floats(not_finite)) == 0;
  for (int64_t i = peak_block; i < count; ++i)
    if (x[i] == peak) return i;
  return 0;
}

// Block by block, so that a long tail of small terms is not rounded away.
inline float exp_sum(const float* x, int64_t count, float peak) {
  constexpr int64_t kBlock = 1024;
  double total = 0;
  for (int64_t block = 0; block < count; block += kBlock) {
    Floats sums{};
    for_each_vector(least(kBlock, count - block), [&](int64_t i, int64_t lanes) {
      Floats value = load(x + block + i, lanes);
      for (int64_t lane = lanes; lane < kLanes; ++lane) value[lane] = -kInfinity;
      sums += exp2((value - peak) * kLog2E);
    });
    total += sum_of(sums);
  }
  return static_cast<float>(total);
}

// Prefetched streams side by side, as in a matmul.
inline uint32_t read(const std::byte* data, int64_t bytes, int streams) {
  const int64_t length = bytes / kLineBytes / streams * kLineBytes;
  Words checksum{};
  const auto read_line = [&](const std::byte* line) {
    prefetch(line + kNearPrefetchBytes);
    ANYWARP_UNROLL
    for (size_t i = 0; i < kLineBytes; i += sizeof(Words)) checksum ^= load<Words>(line + i);
  };
  for (int64_t i = 0; i < length; i += kLineBytes) {
    for (int stream = 0; stream < streams; ++stream) read_line(data + stream * length + i);
  }
  for (int64_t i = streams * length; i < bytes; i += kLineBytes) read_line(data + i);
  uint32_t folded = 0;
  for (int lane = 0; lane < kLanes; ++lane) folded ^= checksum[lane];
  return folded;
}

}  // namespace anywarp::cpu::ANYWARP_SIMD_BUILD
