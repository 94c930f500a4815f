// The dialect of every kernel: C++17 with no standard library, no double and no literal warp size.
//
// A kernel's source is, in order: the card's settings (kWarpSize and the AW_USE_* switches), this file, the vendor's
// prelude, warp.h, the kernel's own constants, and the kernel. docs/adding-a-vendor.md lists what a prelude defines.
#pragma once

#define AW_DEVICE __device__ __forceinline__
#define AW_SHARED __shared__
#define AW_UNROLL _Pragma("unroll")
#define AW_NO_UNROLL _Pragma("unroll 1")

// kThreads and kBlocksPerCore are constants of each kernel; the prelude spells the launch bounds.
#define AW_KERNEL extern "C" __global__ void AW_LAUNCH_BOUNDS(kThreads, kBlocksPerCore)

namespace anywarp {

using u16 = unsigned short;
using u32 = unsigned int;
using i64 = long long;

constexpr int kMaxThreads = 256;  // of a block: the most that every card takes

struct f16 {
  u16 bits;
};
struct bf16 {
  u16 bits;
};

// Two int8, which matrix units take in the place of one 16-bit element.
struct i8x2 {
  u16 bits;
};

// The same for two float8 e4m3.
struct f8x2 {
  u16 bits;
};

// N 32-bit words, moved by the widest accesses that the card has.
template <int N>
struct alignas(N >= 4 ? 16 : 4 * N) Words {
  u32 word[N];
};

// The widest single access: 16 bytes.
using Vector = Words<4>;

template <class A, class B>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;

AW_DEVICE int thread_index() { return int(threadIdx.x); }
AW_DEVICE int lane() { return int(threadIdx.x % kWarpSize); }
AW_DEVICE int warp_index() { return int(threadIdx.x / kWarpSize); }
AW_DEVICE int block_x() { return int(blockIdx.x); }
AW_DEVICE int block_y() { return int(blockIdx.y); }
AW_DEVICE int block_z() { return int(blockIdx.z); }
AW_DEVICE int grid_x() { return int(gridDim.x); }
AW_DEVICE int grid_y() { return int(gridDim.y); }
AW_DEVICE void barrier() { __syncthreads(); }

AW_DEVICE constexpr int smaller(int a, int b) { return a < b ? a : b; }
AW_DEVICE constexpr int divide_up(int a, int b) { return (a + b - 1) / b; }
AW_DEVICE float infinity() { return __uint_as_float(0x7f800000u); }

}  // namespace anywarp
