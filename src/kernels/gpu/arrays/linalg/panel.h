// What the factorisations share. Each works on a narrow panel of every matrix of a batch, and Python joins the panels
// with products. A team of threads takes one matrix: one thread for a tiny one, and the whole block for a tall one.
#pragma once

#include "kernels/gpu/arrays/array_math.h"

namespace anywarp::linalg {

namespace m = arrays::m;

// clang-format off
AW_DEVICE Real conjugate(Real x) { return x; }
AW_DEVICE Real real_part(Real x) { return x; }
AW_DEVICE arrays::Complex<Real> conjugate(arrays::Complex<Real> z) { return m::conj(z); }
AW_DEVICE Real real_part(arrays::Complex<Real> z) { return z.re; }
// clang-format on

// The size by which LAPACK chooses pivots.
AW_DEVICE Real taxicab(Real x) { return m::abs(x); }
AW_DEVICE Real taxicab(arrays::Complex<Real> z) { return m::abs(z.re) + m::abs(z.im); }

// [batch, rows, columns], with steps in elements.
struct Matrices {
  T* data;
  i64 rows, columns;
  i64 batch_step, row_step, column_step;

  AW_DEVICE T& operator()(i64 matrix, i64 row, i64 column) const {
    return data[matrix * batch_step + row * row_step + column * column_step];
  }
};

// A team past the end of the batch has no rows, but still comes to every barrier.
struct Team {
  int size;  // a power of two
  int member;
  i64 matrix;
  i64 rows;

  AW_DEVICE Team(const Matrices& a, i64 batch, i64 threads)
      : size(int(threads)),
        member(thread_index() % size),
        matrix(i64(block_x()) * (kThreads / size) + thread_index() / size),
        rows(matrix < batch ? a.rows : 0) {}

  AW_DEVICE bool leads() const { return member == 0 && rows > 0; }

  // Calls `body(row)` for this thread's rows from `first` on. A row always falls to the same thread.
  template <class Body>
  AW_DEVICE void each_row(i64 first, Body body) const {
    for (i64 row = first + ((member - first) & (size - 1)); row < rows; row += size) body(row);
  }

  // Gives every member the result. It is a barrier too.
  template <class Value, class Combine>
  AW_DEVICE Value combined(Value value, Combine combine) const {
    AW_SHARED Value offered[kThreads];
    const int thread = thread_index();
    offered[thread] = value;
    barrier();
    for (int step = size / 2; step > 0; step /= 2) {
      if (member < step) offered[thread] = combine(offered[thread], offered[thread + step]);
      barrier();
    }
    value = offered[thread - member];
    barrier();
    return value;
  }
};

}  // namespace anywarp::linalg
