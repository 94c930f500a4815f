// LU with partial pivoting of the columns from `first` to `end`, which have all earlier updates. Whole rows are
// exchanged.
#pragma once

#include "kernels/gpu/arrays/linalg/panel.h"

namespace anywarp {

struct LuPanel {
  linalg::Matrices a;
  i64 batch, team;
  i64 first, end;
  i64* order;  // [batch, rows]: the row of the original that each row is
  Real* sign;  // [batch]: of that permutation
};

struct Pivot {
  Real size;
  i64 row;
};

AW_KERNEL array_lu_panel(const LuPanel args) {
  const linalg::Matrices& a = args.a;
  const linalg::Team team(a, args.batch, args.team);
  const i64 at = team.matrix;
  const auto better = [](Pivot p, Pivot q) { return q.size > p.size || (q.size == p.size && q.row < p.row) ? q : p; };
  for (i64 j = args.first; j < args.end; ++j) {
    Pivot own = {-1, j};
    team.each_row(j, [&](i64 row) { own = better(own, {linalg::taxicab(a(at, row, j)), row}); });
    const i64 chosen = team.combined(own, better).row;
    for (i64 column = team.member; chosen != j && column < a.columns; column += team.size) {
      const T above = a(at, j, column);
      a(at, j, column) = a(at, chosen, column);
      a(at, chosen, column) = above;
    }
    if (team.leads() && chosen != j) {
      i64* order = args.order + at * a.rows;
      const i64 above = order[j];
      order[j] = order[chosen];
      order[chosen] = above;
      args.sign[at] = -args.sign[at];
    }
    barrier();
    team.each_row(j + 1, [&](i64 row) {
      const T pivot = a(at, j, j);
      if (pivot == T(0)) return;  // the matrix is singular, and the whole column is zero
      const T factor = a(at, row, j) = a(at, row, j) / pivot;
      for (i64 column = j + 1; column < args.end; ++column)
        a(at, row, column) = a(at, row, column) - factor * a(at, j, column);
    });
  }
}

}  // namespace anywarp
