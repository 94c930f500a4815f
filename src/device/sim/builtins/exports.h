// Follows the kernels: what a module exports, as abi.h describes it.
#pragma once

#include "device/sim/builtins/core.h"

namespace anywarp {

// This completes the declaration of the dynamic shared memory, which common.h turned into that of a pointer.
thread_local Vector aw_dynamic_shared[];

AW_SIM_EXPORT AW_SIM_UNCHECKED void aw_sim_bind(void* memory) {
  aw_sim_dynamic_shared = static_cast<decltype(aw_sim_dynamic_shared)>(memory);
}

namespace sim {

template <auto kKernel, class Arguments>
AW_SIM_UNCHECKED void enter(const void* arguments) {
  kKernel(*static_cast<const Arguments*>(arguments));
}

template <auto kKernel, class Arguments>
constexpr Entry entry_of(void (*)(Arguments)) {
  return {enter<kKernel, Arguments>, sizeof(Arguments)};
}

}  // namespace sim
}  // namespace anywarp

#define AW_SIM_ENTRY(kernel)                                                            \
  namespace anywarp {                                                                   \
  AW_SIM_EXPORT const sim::Entry aw_sim_entry_##kernel = sim::entry_of<kernel>(kernel); \
  }
