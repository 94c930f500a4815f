// Cholesky's factor of small matrices, from their lower triangles and in place. A pivot that is not positive gives NaN.
#pragma once

#include "kernels/gpu/arrays/linalg/panel.h"

namespace anywarp {

struct CholeskyPanel {
  linalg::Matrices a;
  i64 batch, team;
};

AW_KERNEL array_cholesky_panel(const CholeskyPanel args) {
  const linalg::Matrices& a = args.a;
  const linalg::Team team(a, args.batch, args.team);
  const i64 at = team.matrix;
  for (i64 j = 0; j < a.rows; ++j) {
    team.each_row(j, [&](i64 row) {
      T rest = a(at, row, j);
      for (i64 k = 0; k < j; ++k) rest = rest - a(at, row, k) * linalg::conjugate(a(at, j, k));
      a(at, row, j) = rest;
    });
    barrier();
    const Real square = team.rows > 0 ? linalg::real_part(a(at, j, j)) : 1;
    const Real root = arrays::m::sqrt(square > 0 ? square : Real(-1));
    barrier();
    team.each_row(j, [&](i64 row) { a(at, row, j) = row == j ? T(root) : a(at, row, j) / T(root); });
    barrier();
  }
}

}  // namespace anywarp
