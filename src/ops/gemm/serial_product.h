#pragma once

#include "ops/dispatch.h"
#include "ops/gemm/matrix.h"

namespace anywarp::ops {

// Single-threaded matmuls on the CPU, for ops that spread many small ones over the threads themselves.
class SerialProducts {
 public:
  // Takes scratch for each thread, for up to `most_tokens` with any of `weights`.
  SerialProducts(Workspace& workspace, const std::vector<const Matrix*>& weights, int64_t most_tokens);

  // How many parts to cut a matmul with `set` into, if there are `products` of them, to give each thread about
  // `tasks_per_thread` tasks. No part is empty.
  int64_t parts_for(int64_t products, const Matrix& set, int64_t tasks_per_thread = 4) const;

  struct Share {
    int thread;
    int64_t part;
    int64_t parts;
    bool holds_x = false;  // the thread has just made another part of this matmul
    int64_t run = 1;       // these two are as in cpu::Runner
    Lookahead* lookahead = nullptr;
  };

  // Computes that share of the columns of out: [tokens, outputs] = x: [tokens, cols] times a member of the set. The
  // rows of `out` lie `out_stride` apart, and so do the halves of a gated set's `bias`.
  void multiply(float* out, int64_t out_stride, const float* x, int64_t tokens, const Matrix& set, int64_t member,
                Share share, const float* bias = nullptr, Activation activation = {}) const;

 private:
  CpuDevice& device_;
  int64_t thread_bytes_ = 0;
  std::byte* scratch_;
};

}  // namespace anywarp::ops
