// Solves small lower triangular systems in place, a thread for each column of the right side.
#pragma once

#include "kernels/gpu/arrays/linalg/panel.h"

namespace anywarp {

struct Substitution {
  linalg::Matrices lower, b;
  i64 batch;
  i64 has_unit_diagonal;  // which is then not read
};

AW_KERNEL array_substitute(const Substitution args) {
  const linalg::Matrices &lower = args.lower, &b = args.b;
  const i64 own = i64(block_x()) * kThreads + thread_index(), at = own / b.columns, column = own % b.columns;
  if (at >= args.batch) return;
  for (i64 row = 0; row < b.rows; ++row) {
    T rest = b(at, row, column);
    for (i64 k = 0; k < row; ++k) rest = rest - lower(at, row, k) * b(at, k, column);
    b(at, row, column) = args.has_unit_diagonal ? rest : rest / lower(at, row, row);
  }
}

}  // namespace anywarp
