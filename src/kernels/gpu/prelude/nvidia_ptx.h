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

#if __CUDA_ARCH__ >= 800

AW_DEVICE u32 pack_bf16(float low, float high) {
  u32 word;
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(low), "f"(high));
  return word;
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

#endif

#if __CUDA_ARCH__ >= 900
AW_DEVICE void release_next_kernel() { asm volatile("griddepcontrol.launch_dependents;"); }
AW_DEVICE void await_previous_kernel() { asm volatile("griddepcontrol.wait;" ::: "memory"); }
#endif

}  // namespace anywarp::native
