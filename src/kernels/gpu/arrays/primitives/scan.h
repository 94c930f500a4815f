// What the scans share. The source defines arrays::combine(Work, Work) before it includes a kernel. No identity is
// needed. A line is cut into `pieces` of `span`: a first launch finds their totals, and a second one scans each.
// Constants: In, Work, Out; and kCentred, with which the terms of totals are squared distances from a Centre.
#pragma once

#include "kernels/gpu/arrays/array_math.h"

namespace anywarp::arrays {

struct ScanArguments {
  const In* in;           // [outer, length, inner]
  Out* out;               // the same. If null, the launch writes `totals`
  Work* totals;           // [outer, pieces, inner]
  const Centre* centres;  // [outer, inner]
  Long outer;
  Long length;
  Long inner;
  Long span;
  Long pieces;
};

AW_DEVICE Centre centre_of(const ScanArguments& args, Long line) { return kCentred ? args.centres[line] : Centre{}; }

template <class T, class C>
AW_DEVICE Work term(T element, C centre) {
  if constexpr (!kCentred) {
    return convert<Work>(element);
  } else if constexpr (kIsComplex<C>) {
    const C distance = convert<C>(element) - centre;
    return distance.re * distance.re + distance.im * distance.im;
  } else {
    const C distance = convert<C>(element) - centre;
    return distance * distance;
  }
}

}  // namespace anywarp::arrays
