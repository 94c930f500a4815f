// Products on matrix units: how kernels/gpu/gemm/unit_loop.h is launched.
#pragma once

#include "ops/gemm/linear_gpu.h"

namespace anywarp::ops {

struct UnitPlan {
  int token_tiles = 1;  // of 16 tokens, in a block
  int row_tiles = 2;    // of 16 rows, in a warp
  int warps = 4;
  int depth = 128;  // columns of a step
  int stages = 3;
  int weight_registers = 96;  // of a lane, for weights that are on their way
  int blocks_per_core = 2;
  int64_t blocks = 0;  // that share the steps of all tiles equally (stream-K); 0: a block for each tile

  int64_t tokens() const { return int64_t{16} * token_tiles; }
  int64_t rows() const { return int64_t{16} * row_tiles * warps; }
  int64_t shared_bytes() const { return stages * tokens() * depth * 2; }
};

// If not, the product is for a matvec, for matmul.h or for BLAS.
bool runs_on_units(const Product& product);

// A dry run must try each number of tokens at which this changes: see Runner::dry_run().
UnitPlan plan_units(const Product& product);

void multiply_on_units(Workspace& workspace, const Product& product, const Product::Operand& operand,
                       const UnitPlan& plan);

}  // namespace anywarp::ops
