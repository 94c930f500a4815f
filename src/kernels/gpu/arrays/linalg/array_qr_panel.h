// Householder's QR of a panel, stored as LAPACK does: R on and above the diagonal, and below it the vectors v of the
// reflectors I - tau v v^H, whose first elements are 1.
#pragma once

#include "kernels/gpu/arrays/linalg/panel.h"

namespace anywarp {

struct QrPanel {
  linalg::Matrices a;  // no wider than it is tall
  i64 batch, team;
  linalg::Matrices tau;  // [batch, columns, 1]
};

AW_KERNEL array_qr_panel(const QrPanel args) {
  using namespace linalg;
  const Matrices& a = args.a;
  const Team team(a, args.batch, args.team);
  const i64 at = team.matrix;
  const auto larger = [](Real x, Real y) { return y > x || y != y ? y : x; };
  for (i64 j = 0; j < a.columns; ++j) {
    // The norm is summed in units of the largest element, so that no square overflows or vanishes.
    Real unit = 0, squares = 0;
    team.each_row(j + 1, [&](i64 row) { unit = larger(unit, taxicab(a(at, row, j))); });
    unit = team.combined(unit, larger);
    const T head = team.rows > 0 ? a(at, j, j) : T(0);
    team.each_row(j + 1, [&](i64 row) {
      const T scaled = unit == 0 ? T(0) : a(at, row, j) / T(unit);
      squares += real_part(scaled * conjugate(scaled));
    });
    const Real norm =
        m::hypot(m::abs(head), unit * m::sqrt(team.combined(squares, [](Real x, Real y) { return x + y; })));
    const bool is_done = unit == 0 && head == conjugate(head);
    const T beta = is_done ? head : T(-m::copysign(norm, real_part(head))), tau = is_done ? T(0) : (beta - head) / beta;
    if (!is_done) team.each_row(j, [&](i64 row) { a(at, row, j) = row == j ? beta : a(at, row, j) / (head - beta); });
    if (team.leads()) args.tau(at, j, 0) = tau;

    const auto vector = [&](i64 row) { return row == j ? T(1) : a(at, row, j); };
    for (i64 column = j + 1; column < a.columns; ++column) {
      T dot = T(0);
      team.each_row(j, [&](i64 row) { dot = dot + conjugate(vector(row)) * a(at, row, column); });
      dot = conjugate(tau) * team.combined(dot, [](T x, T y) { return x + y; });
      team.each_row(j, [&](i64 row) { a(at, row, column) = a(at, row, column) - vector(row) * dot; });
    }
  }
}

}  // namespace anywarp
