#pragma once

#include "core/delta_heads.h"
#include "kernels/cpu/kernels.h"
#include "kernels/shared/delta.h"

namespace anywarp::cpu {

// The gated delta rule, as ops/attention/delta_rule.h describes it. `out` is float32, and of the GPU's scratch nothing
// is used. A token's result is the same, bit for bit, however its sequence was cut into steps.
void run(const Runner& runner, const DeltaHeads& heads, const DeltaArguments& arguments, int sequences);

}  // namespace anywarp::cpu
