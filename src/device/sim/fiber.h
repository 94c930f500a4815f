#pragma once

#include <cstddef>

namespace anywarp::sim {

// A suspended flow of control is its stack pointer. swapcontext would make a system call at every switch, and a
// simulated shuffle is one switch per lane.
using Context = void*;

// A context that starts in `body`, which must never return. `top` is the 16-byte aligned end of its stack.
Context make_context(std::byte* top, void (*body)());

extern "C" void aw_switch_context(Context* save, Context resume);

}  // namespace anywarp::sim
