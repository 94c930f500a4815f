// The operand types of the matrix builtins of the compilers that derive from clang.
#pragma once

#include "device/sim/builtins/common.h"

// Not every g++ has these types, and kernels only move their bits. They differ from each other and from `short`, so
// that an operand of the wrong type does not compile.
#define _Float16 unsigned short
#define __bf16 char16_t

namespace anywarp::sim {

template <class T, int N>
struct VectorOf {
  typedef T Type __attribute__((vector_size(N * sizeof(T))));
};
template <class T, int N>
using Vec = typename VectorOf<T, N>::Type;

}  // namespace anywarp::sim

// Defines c = name(a, b, c), for operands of `elements` x Element and `sums` floats, by a function that has its layout.
#define AW_SIM_MATRIX_BUILTIN(name, Element, elements, sums, layout, product)        \
  inline anywarp::sim::Vec<float, sums> name(anywarp::sim::Vec<Element, elements> a, \
                                             anywarp::sim::Vec<Element, elements> b, \
                                             anywarp::sim::Vec<float, sums> c) {     \
    return anywarp::sim::layout(a, b, c, anywarp::sim::product);                     \
  }
