// A scan with a thread to each piece of a line, which it combines in order. The second launch takes scanned totals.
#include "kernels/gpu/arrays/primitives/scan.h"

namespace anywarp {

AW_KERNEL array_scan_columns(const arrays::ScanArguments args) {
  using namespace arrays;
  constexpr int kLoads = 8;  // in flight
  const Long own = Long(block_x()) * kThreads + thread_index();
  if (own >= args.outer * args.pieces * args.inner) return;
  const Long piece = own / args.inner % args.pieces, begin = piece * args.span;
  Long at = (own / args.inner / args.pieces * args.length + begin) * args.inner + own % args.inner;
  const Centre centre = centre_of(args, own / args.inner / args.pieces * args.inner + own % args.inner);
  bool started = args.out && piece > 0;
  Work total = started ? args.totals[own - args.inner] : Work{};
  AW_NO_UNROLL
  for (Long left = smaller_of(args.span, args.length - begin); left > 0; left -= kLoads) {
    In loaded[kLoads];
    AW_UNROLL
    for (int i = 0; i < kLoads; ++i) loaded[i] = args.in[i < left ? at + i * args.inner : at];
    AW_UNROLL
    for (int i = 0; i < kLoads; ++i, at += args.inner) {
      if (i >= left) continue;
      total = started ? combine(total, term(loaded[i], centre)) : term(loaded[i], centre);
      started = true;
      if (args.out) args.out[at] = convert<Out>(total);
    }
  }
  if (!args.out) args.totals[own] = total;
}

}  // namespace anywarp
