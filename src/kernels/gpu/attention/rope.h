// Rotary positions. Constants: Element, kHeadDim.
#include "kernels/shared/arguments.h"

namespace anywarp {

constexpr int kHalf = kHeadDim / 2;

// Once per step, for all layers.
AW_KERNEL rotary_angles(const AnglesArguments args) {
  begin_kernel();
  const int index = block_x() * kThreads + thread_index();
  const int token = index / kHalf, pair = index % kHalf;
  if (token >= args.tokens) return;
  const float angle = float(args.positions[token]) * args.inverse_frequencies[pair];
  args.angles[token * kHeadDim + pair] = cosf(angle) * args.magnitude;
  args.angles[token * kHeadDim + kHalf + pair] = sinf(angle) * args.magnitude;
}

AW_KERNEL rope(const RopeArguments args) {
  begin_kernel();
  const i64 index = i64(block_x()) * kThreads + thread_index();
  if (index >= args.pairs) return;
  const i64 head = index / kHalf, pair = index % kHalf;
  const float* angles = args.angles + head / args.heads * kHeadDim + pair;
  const Element* x = static_cast<const Element*>(args.x) + head * kHeadDim + pair;
  Element* out = static_cast<Element*>(args.out) + head * kHeadDim + pair;
  const float low = to_float(x[0]), high = to_float(x[kHalf]);
  out[0] = from_float<Element>(low * angles[0] - high * angles[kHalf]);
  out[kHalf] = from_float<Element>(high * angles[0] + low * angles[kHalf]);
}

}  // namespace anywarp
