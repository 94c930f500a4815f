// The functions that the compiler calls before a kernel's accesses, under -fsanitize=thread,alignment.
#pragma once

#include "device/sim/builtins/core.h"

namespace anywarp::sim {

AW_SIM_UNCHECKED __attribute__((noinline)) inline void check(const void* pointer, Address bytes, bool writes) {
  const Address address = Address(pointer);
  if (address - stack_address() < kStackBytes) return;
  const Range& range = core().recent[(address >> kRecentShift) % kRecentRanges];
  if (address < range.begin || address >= range.end || bytes > range.end - address)
    core().check(&core(), address, bytes, writes);
}

}  // namespace anywarp::sim

#define AW_SIM_CHECKS(suffix, bytes, ...)                                               \
  extern "C" AW_SIM_UNCHECKED void __tsan_read##suffix(void* pointer, ##__VA_ARGS__) {  \
    anywarp::sim::check(pointer, bytes, false);                                         \
  }                                                                                     \
  extern "C" AW_SIM_UNCHECKED void __tsan_write##suffix(void* pointer, ##__VA_ARGS__) { \
    anywarp::sim::check(pointer, bytes, true);                                          \
  }
AW_SIM_CHECKS(1, 1)
AW_SIM_CHECKS(2, 2)
AW_SIM_CHECKS(4, 4)
AW_SIM_CHECKS(8, 8)
AW_SIM_CHECKS(16, 16)
AW_SIM_CHECKS(_range, bytes, long bytes)

extern "C" AW_SIM_UNCHECKED void __tsan_init() {}

// A card faults where the host would not mind.
extern "C" AW_SIM_UNCHECKED void __ubsan_handle_type_mismatch_v1_abort(void*, void*) {
  anywarp::sim::fail("made a misaligned access");
}
