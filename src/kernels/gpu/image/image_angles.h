// Rotary angles where each pair turns with one of a token's several positions. Constants: kPairs.
#include "kernels/shared/image.h"

namespace anywarp {

AW_KERNEL image_angles(const AxialAnglesArguments args) {
  begin_kernel();
  const int index = block_x() * kThreads + thread_index();
  const int token = index / kPairs, pair = index % kPairs;
  if (token >= args.tokens) return;
  const float angle = float(args.positions[token * args.axis_count + args.axes[pair]]) * args.inverse_frequencies[pair];
  args.angles[2 * token * kPairs + pair] = cosf(angle) * args.magnitude;
  args.angles[(2 * token + 1) * kPairs + pair] = sinf(angle) * args.magnitude;
}

}  // namespace anywarp
