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

// c + a b for int8, where `layout` is that of the same card's 16-bit instruction with kElements a lane. A lane's bytes
// take those places in order, one or two to a place.
template <int kElements, class Bytes, class Ints, class Layout>
AW_SIM_UNCHECKED Ints multiply_bytes(Bytes a, Bytes b, Ints c, Layout layout) {
  constexpr int kWidth = sizeof(Bytes) / kElements, kSums = sizeof(Ints) / sizeof(int);
  Vec<unsigned short, kElements> left = {}, right = {};
  for (int i = 0; i < kElements * kWidth; ++i) {
    left[i / kWidth] |= reinterpret_cast<const unsigned char*>(&a)[i] << i % kWidth * 8;
    right[i / kWidth] |= reinterpret_cast<const unsigned char*>(&b)[i] << i % kWidth * 8;
  }
  const Vec<float, kSums> product = layout(left, right, Vec<float, kSums>{}, kInt8Product);
  for (int i = 0; i < kSums; ++i) c[i] = add_wrapping(c[i], int(product[i]));
  return c;
}

}  // namespace anywarp::sim

// Defines c = name(a, b, c), for operands of `elements` x Element and `sums` floats, by a function that has its layout.
#define AW_SIM_MATRIX_BUILTIN(name, Element, elements, sums, layout, product)        \
  inline anywarp::sim::Vec<float, sums> name(anywarp::sim::Vec<Element, elements> a, \
                                             anywarp::sim::Vec<Element, elements> b, \
                                             anywarp::sim::Vec<float, sums> c) {     \
    return anywarp::sim::layout(a, b, c, anywarp::sim::product);                     \
  }
