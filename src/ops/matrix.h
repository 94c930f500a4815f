#pragma once

#include <array>
#include <functional>

#include "device/cpu/thread_pool.h"
#include "kernels/cpu/kernels.h"
#include "tensor/tensor.h"

namespace anywarp::ops {

// A weight of [rows, cols] in the layout that its device multiplies fastest: panels on the CPU, and on a GPU rows
// padded with zeros to whole vectors. A gated one is [gate; up], and its product is silu(gate) * up.
class Matrix {
 public:
  Matrix() = default;
  Matrix(const std::shared_ptr<Storage>& storage, DType dtype, int64_t rows, int64_t cols, bool gated = false);

  const Tensor& tensor() const { return tensor_; }
  DType dtype() const { return tensor_.dtype(); }
  int64_t rows() const { return rows_; }
  int64_t cols() const { return cols_; }
  bool gated() const { return gated_; }
  int64_t outputs() const { return gated_ ? rows_ / 2 : rows_; }

  int64_t stride() const;  // on a GPU
  cpu::PackedMatrix panels() const { return {tensor_.data(), dtype(), rows_, cols_, gated_}; }

 private:
  Tensor tensor_;
  int64_t rows_ = 0;
  int64_t cols_ = 0;
  bool gated_ = false;
};

// Fills matrices on many threads, holding only a few pieces on the host at a time.
class MatrixWriter {
 public:
  // Puts rows [first, first + count), densely and in the matrix's type, at `out`. Called from many threads.
  using Reader = std::function<void(int64_t first, int64_t count, void* out)>;

  // `progress` hears the bytes of each piece, on the calling thread.
  MatrixWriter(Device& device, std::function<void(int64_t)> progress);

  // Fills `rows` rows from `first_row` on; `read` counts them from 0. A matrix's first row is written first.
  void write(const Matrix& matrix, int64_t first_row, int64_t rows, const Reader& read);

 private:
  struct Staging {
    std::shared_ptr<std::byte> data;
    int64_t bytes = 0;
    std::unique_ptr<Event> uploaded;
  };

  std::byte* next_staging(int64_t bytes);

  Device& device_;
  std::function<void(int64_t)> progress_;
  std::unique_ptr<ThreadPool> own_pool_;
  ThreadPool& pool_;
  std::array<Staging, 2> staging_;  // one is filled while the other is uploaded
  int current_ = 0;
};

}  // namespace anywarp::ops
