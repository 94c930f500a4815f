// y = a x, for a in compressed rows, and x and y dense and row-major. A team of threads shares each element of y, and
// adds in a fixed order.
#pragma once

#include "kernels/gpu/arrays/array_math.h"

namespace anywarp {

struct CsrProduct {
  T* y;
  const T* values;
  const Place* columns;
  const Place* starts;  // [rows + 1]
  const T* x;
  i64 rows;
  i64 width;  // of x and y
  i64 team;   // a power of two
};

AW_KERNEL array_csr_product(const CsrProduct args) {
  AW_SHARED T sums[kThreads];
  const int thread = thread_index(), team = int(args.team), member = thread & (team - 1), teams = kThreads / team;
  const i64 count = args.rows * args.width;
  for (i64 first = i64(block_x()) * teams; first < count; first += i64(grid_x()) * teams) {
    const i64 own = first + thread / team, row = args.width == 1 ? own : own / args.width;
    const T* x = args.x + (own - row * args.width);
    T sum = T(0);
    if (own < count) {
      const i64 end = args.starts[row + 1];
      for (i64 at = args.starts[row] + member; at < end; at += team)
        sum = sum + args.values[at] * x[args.columns[at] * args.width];
    }
    for (int step = team / 2; step > 0; step /= 2) {
      if (member >= step && member < 2 * step) sums[thread] = sum;
      barrier();
      if (member < step) sum = sum + sums[thread + step];
    }
    if (member == 0 && own < count) args.y[own] = sum;
    barrier();
  }
}

}  // namespace anywarp
