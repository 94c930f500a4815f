#include "device/sim/fiber.h"

#include <algorithm>

// Saves the registers that a callee must keep on the old stack, and restores them from the new one.
asm(R"(
  .pushsection .text
  .globl aw_switch_context
  .hidden aw_switch_context
  .type aw_switch_context, %function
  .balign 16
aw_switch_context:
)"
#if defined(__x86_64__)
    R"(
  .irp name, rbp, rbx, r12, r13, r14, r15
  push %\name
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp name, r15, r14, r13, r12, rbx, rbp
  pop %\name
  .endr
  ret
)"
#elif defined(__aarch64__)
    R"(
  stp x29, x30, [sp, -160]!
  stp x19, x20, [sp, 16]
  stp x21, x22, [sp, 32]
  stp x23, x24, [sp, 48]
  stp x25, x26, [sp, 64]
  stp x27, x28, [sp, 80]
  stp d8, d9, [sp, 96]
  stp d10, d11, [sp, 112]
  stp d12, d13, [sp, 128]
  stp d14, d15, [sp, 144]
  mov x2, sp
  str x2, [x0]
  mov sp, x1
  ldp x19, x20, [sp, 16]
  ldp x21, x22, [sp, 32]
  ldp x23, x24, [sp, 48]
  ldp x25, x26, [sp, 64]
  ldp x27, x28, [sp, 80]
  ldp d8, d9, [sp, 96]
  ldp d10, d11, [sp, 112]
  ldp d12, d13, [sp, 128]
  ldp d14, d15, [sp, 144]
  ldp x29, x30, [sp], 160
  ret
)"
#else
#error "anywarp runs on x86-64 and aarch64"
#endif
    R"(
  .size aw_switch_context, . - aw_switch_context
  .popsection
)");

namespace anywarp::sim {

Context make_context(std::byte* top, void (*body)()) {
#if defined(__x86_64__)
  constexpr int kFrameWords = 8;  // six registers, the address to return to, and the gap that a call would leave
  constexpr int kReturnWord = 6;
#else
  constexpr int kFrameWords = 20;
  constexpr int kReturnWord = 1;
#endif
  void** frame = reinterpret_cast<void**>(top) - kFrameWords;
  std::fill_n(frame, kFrameWords, nullptr);
  frame[kReturnWord] = reinterpret_cast<void*>(body);
  return static_cast<Context>(frame);
}

}  // namespace anywarp::sim
