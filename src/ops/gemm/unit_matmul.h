// Products on matrix units: how kernels/gpu/gemm/unit_loop.h is launched (kUnits), and what that shares with
// group_matmul.h. A plan has the `tokens` and `threads` of a block, the `rows` of a warp, the elements of x in a step
// as its `depth`, and a lane's `registers` for weights that are on their way.
#pragma once

#include "ops/gemm/plan.h"

namespace anywarp::ops {

inline bool is_for_units(const Plan& plan) { return plan.method == &kUnits || plan.method == &kGroups; }

// Whether the units multiply the weight's integers as they are, by x in int8.
bool multiplies_int8(const Product& product);

// With few tokens, decoding a large weight takes longest. Rounding its scales too then gains a tenth, and leaves a
// weight 1.4 times as far from its stored value.
inline bool decodes_quickly(const Product& product, const Plan& plan) {
  return plan.tokens <= 32 && !is_small(product.weight);
}

// The elements of x, of two bytes each, that a row of the weight meets.
int64_t row_elements(const Product& product);

// How a plan takes x.
struct OperandForm {
  DType dtype;      // kUInt8 stands for FP8
  int chunk_words;  // as in kernels/gpu/gemm/unit_operand.h

  bool operator==(const OperandForm&) const = default;
};

OperandForm operand_form(const Product& product, const Plan& plan);
Product::Operand unit_operand(Workspace& workspace, const Product& product, const Tensor& x, OperandForm form);

void multiply_on_units(Workspace& workspace, const Product& product, const Product::Operand& operand, const Plan& plan);
void run_units(Workspace& workspace, const Product& product, const Tensor& x, const Plan& plan);  // both steps

}  // namespace anywarp::ops
