// How kernels/gpu/gemm/group_loop.h is launched (kGroups). A plan has the `tokens` of a block, its `threads` that
// multiply, the `rows` of a warp, the elements of x in a step as its `depth`, and the `stages` of x. The weights get
// the rest of a block's share of the core. With `splits`, that many blocks on each core share the steps of the tiles.
#pragma once

#include "ops/gemm/plan.h"

namespace anywarp::ops {

// Whether groups multiply the weight as it is, by x in FP8. With few tokens that would cost accuracy and save no time.
bool multiplies_fp8(const Product& product);

// The words of x that a lane takes side by side, as in kernels/gpu/gemm/unit_operand.h.
int group_chunk_words(const Product& product);

void multiply_by_groups(Workspace& workspace, const Product& product, const Product::Operand& operand,
                        const Plan& plan);

}  // namespace anywarp::ops
