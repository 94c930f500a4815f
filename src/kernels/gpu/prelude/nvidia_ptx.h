// One function per PTX instruction. The simulator replaces this file, and only this, with its own model of each.
#pragma once

#include "kernels/gpu/dialect.h"

namespace anywarp::native {

AW_DEVICE u32 shared_address(const void* pointer) { return u32(__cvta_generic_to_shared(pointer)); }

AW_DEVICE float widen_f16(u16 bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

AW_DEVICE u32 pack_f16(float low, float high) {
  u32 word;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(low), "f"(high));
#else
  asm("{.reg .f16 a, b; cvt.rn.f16.f32 a, %1; cvt.rn.f16.f32 b, %2; mov.b32 %0, {a, b};}"
      : "=r"(word)
      : "f"(low), "f"(high));
#endif
  return word;
}

AW_DEVICE float exp2(float x) {
  float value;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(value) : "f"(x));
  return value;
}

#if AW_USE_INT8_DOT
// NVRTC 11 declares __dp4a but does not define it.
AW_DEVICE int dp4a(int a, int b, int sum) {
  asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  return sum;
}
#endif

// Not the read-only form (.nc): the assembler would move that past await_previous_kernel(), and nothing would be
// fetched early.
AW_DEVICE Vector load_streaming(const void* from) {
  Vector v;
#if __CUDA_ARCH__ >= 800
  asm volatile("ld.global.L1::no_allocate.L2::256B.v4.u32 {%0, %1, %2, %3}, [%4];"
#else
  asm volatile("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];"
#endif
               : "=r"(v.word[0]), "=r"(v.word[1]), "=r"(v.word[2]), "=r"(v.word[3])
               : "l"(from));
  return v;
}

#if __CUDA_ARCH__ >= 700 && __CUDA_ARCH__ < 750
AW_DEVICE void mma_m8n8k4(float* c, u32 a0, u32 a1, u32 b0, u32 b1) {
  asm volatile(
      "mma.sync.aligned.m8n8k4.row.col.f32.f16.f16.f32 {%0, %1, %2, %3, %4, %5, %6, %7}, {%8, %9}, {%10, %11}, "
      "{%0, %1, %2, %3, %4, %5, %6, %7};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]), "+f"(c[4]), "+f"(c[5]), "+f"(c[6]), "+f"(c[7])
      : "r"(a0), "r"(a1), "r"(b0), "r"(b1));
}
#endif

#if __CUDA_ARCH__ >= 750

AW_DEVICE Words<4> ldmatrix(const void* row) {
  Words<4> v;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(v.word[0]), "=r"(v.word[1]), "=r"(v.word[2]), "=r"(v.word[3])
               : "r"(shared_address(row)));
  return v;
}

AW_DEVICE Words<4> ldmatrix_transposed(const void* row) {
  Words<4> v;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(v.word[0]), "=r"(v.word[1]), "=r"(v.word[2]), "=r"(v.word[3])
               : "r"(shared_address(row)));
  return v;
}

AW_DEVICE void mma_m16n8k8(f16, float* c, u32 a0, u32 a1, u32 b) {
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
               : "r"(a0), "r"(a1), "r"(b));
}

AW_DEVICE void mma_m8n8k16(int* c, u32 a, u32 b) {
  asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
               : "+r"(c[0]), "+r"(c[1])
               : "r"(a), "r"(b));
}

#endif

#if __CUDA_ARCH__ >= 800

AW_DEVICE u32 pack_bf16(float low, float high) {
  u32 word;
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(low), "f"(high));
  return word;
}

AW_DEVICE u32 fma_bf16x2(u32 a, u32 b, u32 c) {
  asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(c) : "r"(a), "r"(b), "r"(c));
  return c;
}

AW_DEVICE void copy_async(void* to, const void* from, bool valid) {
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
               "r"(valid ? 16 : 0));
}

AW_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;"); }

template <int N>
AW_DEVICE void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(N) : "memory");
}

#define AW_DEFINE_MMA(type)                                                                           \
  AW_DEVICE void mma_m16n8k16(type, float* c, const Words<4>& a, u32 b0, u32 b1) {                    \
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." #type "." #type                             \
                 ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"               \
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                                     \
                 : "r"(a.word[0]), "r"(a.word[1]), "r"(a.word[2]), "r"(a.word[3]), "r"(b0), "r"(b1)); \
  }
AW_DEFINE_MMA(f16)
AW_DEFINE_MMA(bf16)
#undef AW_DEFINE_MMA

AW_DEVICE void mma_m16n8k32(int* c, const Words<4>& a, u32 b0, u32 b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
      : "r"(a.word[0]), "r"(a.word[1]), "r"(a.word[2]), "r"(a.word[3]), "r"(b0), "r"(b1));
}

#endif

#if __CUDA_ARCH__ >= 900
AW_DEVICE void release_next_kernel() { asm volatile("griddepcontrol.launch_dependents;"); }
AW_DEVICE void await_previous_kernel() { asm volatile("griddepcontrol.wait;" ::: "memory"); }
#endif

#if AW_USE_GROUP_MATRIX
// The instruction reads shared memory through another proxy than the one that wrote it.
AW_DEVICE void wgmma_begin() { asm volatile("fence.proxy.async.shared::cta; wgmma.fence.sync.aligned;" ::: "memory"); }
AW_DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int kCount>
AW_DEVICE void wgmma_end(float (&sums)[kCount]) {
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
  AW_UNROLL
  for (int i = 0; i < kCount; ++i) asm volatile("" : "+f"(sums[i]));  // no use of it may come earlier
}

AW_DEVICE u32 pack_e4m3(float low, float high) {
  u16 two;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %2, %1;" : "=h"(two) : "f"(low), "f"(high));
  return two;
}

AW_DEVICE void fence_proxy_async() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }
AW_DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

template <int kPending>
AW_DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

template <int kCount>
AW_DEVICE void bar_sync() {
  asm volatile("bar.sync 1, %0;" ::"n"(kCount) : "memory");
}

// The value is computed before this point, and read after it.
AW_DEVICE void pin(float& value) { asm volatile("" : "+f"(value)); }
AW_DEVICE void pin(int& value) { asm volatile("" : "+r"(value)); }
AW_DEVICE void pin(u32& value) { asm volatile("" : "+r"(value)); }

// The sums as operands, through `at(index)`, and their numbers in the instruction's text.
#define AW_SUMS_8(at, i) at(i), at(i + 1), at(i + 2), at(i + 3), at(i + 4), at(i + 5), at(i + 6), at(i + 7)
#define AW_SUMS_16(at, i) AW_SUMS_8(at, i), AW_SUMS_8(at, i + 8)
#define AW_SUMS_32(at, i) AW_SUMS_16(at, i), AW_SUMS_16(at, i + 16)
#define AW_SUMS_64(at, i) AW_SUMS_32(at, i), AW_SUMS_32(at, i + 32)
#define AW_SUMS_128(at, i) AW_SUMS_64(at, i), AW_SUMS_64(at, i + 64)
#define AW_NAMES_8 "%0, %1, %2, %3, %4, %5, %6, %7"
#define AW_NAMES_16 AW_NAMES_8 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define AW_NAMES_32 AW_NAMES_16 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define AW_NAMES_64                                                                  \
  AW_NAMES_32                                                                        \
  ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47" \
  ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define AW_NAMES_128                                                                             \
  AW_NAMES_64                                                                                    \
  ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79"             \
  ", %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95"             \
  ", %96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111" \
  ", %112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"

#define AW_IN_ARRAY(i) "+f"(c[i])
#define AW_SHARED_WGMMA_OF_TYPE(cols, sums, type, rest)                                                             \
  if constexpr (kCols == cols && kSame<T, type>)                                                                    \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #cols "k16.f32." #type "." #type " {" AW_NAMES_##sums "}, " rest \
               : AW_SUMS_##sums(AW_IN_ARRAY, 0)                                                                     \
               : "l"(a), "l"(b), "n"(int(kAdds)), "n"(int(kTransposedA)), "n"(int(kTransposedB)))
#define AW_SHARED_WGMMA(cols, sums, rest)         \
  AW_SHARED_WGMMA_OF_TYPE(cols, sums, f16, rest); \
  AW_SHARED_WGMMA_OF_TYPE(cols, sums, bf16, rest)

// With both operands in shared memory. `c` has 8 sums for each 16 of the kCols columns.
template <int kCols, bool kTransposedA, bool kTransposedB, bool kAdds, class T>
AW_DEVICE void wgmma_from_shared(T, float* c, unsigned long long a, unsigned long long b) {
  static_assert(kCols >= 16 && kCols <= 256 && (kCols & (kCols - 1)) == 0, "no other widths are spelled out");
  AW_SHARED_WGMMA(16, 8, "%8, %9, %10, 1, 1, %11, %12;");
  AW_SHARED_WGMMA(32, 16, "%16, %17, %18, 1, 1, %19, %20;");
  AW_SHARED_WGMMA(64, 32, "%32, %33, %34, 1, 1, %35, %36;");
  AW_SHARED_WGMMA(128, 64, "%64, %65, %66, 1, 1, %67, %68;");
  AW_SHARED_WGMMA(256, 128, "%128, %129, %130, 1, 1, %131, %132;");
}

#define AW_FLOAT_IN_TILES(i) "+f"(c[(i) / 8].share[(i) % 8])
#define AW_INT_IN_TILES(i) "+r"(c[(i) / 8].share[(i) % 8])
#define AW_WGMMA(shape, sums, at, rest)                                                                   \
  asm volatile("wgmma.mma_async.sync.aligned." shape " {" AW_NAMES_##sums "}, " rest                      \
               : AW_SUMS_##sums(at, 0)                                                                    \
               : "r"(a.word[0]), "r"(a.word[1]), "r"(a.word[2]), "r"(a.word[3]), "l"(b), "n"(int(kAdds)), \
                 "n"(int(kTransposedB)))
#define AW_WGMMA_OF_WIDTH(cols, sums, inputs, transposed)                                                  \
  if constexpr (kCols == cols && kSame<T, f16>)                                                            \
    AW_WGMMA("m64n" #cols "k16.f32.f16.f16", sums, AW_FLOAT_IN_TILES, inputs ", 1, 1, " transposed ";");   \
  if constexpr (kCols == cols && kSame<T, bf16>)                                                           \
    AW_WGMMA("m64n" #cols "k16.f32.bf16.bf16", sums, AW_FLOAT_IN_TILES, inputs ", 1, 1, " transposed ";"); \
  if constexpr (kCols == cols && kSame<T, f8x2>)                                                           \
    AW_WGMMA("m64n" #cols "k32.f32.e4m3.e4m3", sums, AW_FLOAT_IN_TILES, inputs ", 1, 1;");                 \
  if constexpr (kCols == cols && kSame<T, i8x2>)                                                           \
  AW_WGMMA("m64n" #cols "k32.s32.s8.s8", sums, AW_INT_IN_TILES, inputs ";")

// With A in registers. `c` has a tile for each 16 of the kCols columns.
template <int kCols, bool kTransposedB, bool kAdds, class T, class Tile>
AW_DEVICE void wgmma_from_registers(T, Tile* c, const Words<4>& a, unsigned long long b) {
  static_assert(kCols == 16 || kCols == 32 || kCols == 64 || kCols == 128 || kCols == 256,
                "no other widths are spelled out");
  AW_WGMMA_OF_WIDTH(16, 8, "{%8, %9, %10, %11}, %12, %13", "%14");
  AW_WGMMA_OF_WIDTH(32, 16, "{%16, %17, %18, %19}, %20, %21", "%22");
  AW_WGMMA_OF_WIDTH(64, 32, "{%32, %33, %34, %35}, %36, %37", "%38");
  AW_WGMMA_OF_WIDTH(128, 64, "{%64, %65, %66, %67}, %68, %69", "%70");
  AW_WGMMA_OF_WIDTH(256, 128, "{%128, %129, %130, %131}, %132, %133", "%134");
}
#endif

}  // namespace anywarp::native
