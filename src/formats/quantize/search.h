// The search for the scales, mins and codes that bring quantised weights closest to the real ones.
#pragma once

#include "core/quant.h"
#include "device/cpu/isa.h"

namespace anywarp {

// Scales and mins are float16, so no weight may be larger than it can be.
constexpr float kLargestQuantizable = 65504;

// Fills `out`, which has its type and shape, from values: [rows, cols], none larger than kLargestQuantizable.
// The type has linear levels, no zero points and whole spans. Every x86 instruction set gives the same result.
void quantize(Isa isa, const float* values, QuantRows& out);

}  // namespace anywarp
