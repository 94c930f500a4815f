// What the scans share. The source defines arrays::combine(Work, Work) before it includes a kernel. No identity is
// needed. A line is cut into `pieces` of `span`: a first launch finds their totals, and a second one scans each.
// Constants: In, Work, Out.
#pragma once

#include "kernels/gpu/arrays/array_math.h"

namespace anywarp::arrays {

struct ScanArguments {
  const In* in;  // [outer, length, inner]
  Out* out;      // the same. If null, the launch writes `totals`
  Work* totals;  // [outer, pieces, inner]
  Long outer;
  Long length;
  Long inner;
  Long span;
  Long pieces;
};

}  // namespace anywarp::arrays
