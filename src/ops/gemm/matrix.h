#pragma once

#include <array>
#include <functional>

#include "device/cpu/thread_pool.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/quant/quantized.h"
#include "tensor/tensor.h"

namespace anywarp::ops {

// A weight of [rows, cols] in the layout that its device multiplies fastest: panels on the CPU, and on a GPU rows
// padded with zeros to whole vectors, or PackedRows. A gated one is [gate; up], and gives activation(gate) * up.
// It may also be a set of `count` such matrices, such as a layer's experts.
class Matrix {
 public:
  struct Packing {
    QuantType type;
    Tensor column_order;  // optional, int32 [cols]: the column of x that each stored column multiplies
  };

  Matrix() = default;
  Matrix(const std::shared_ptr<Storage>& storage, DType dtype, int64_t rows, int64_t cols, bool gated = false,
         std::optional<Packing> packing = {}, int64_t count = 1);
  Matrix(const Tensor& dense, bool gated, int64_t count = 1);  // on a GPU, of whole vectors

  int64_t count() const { return count_; }
  int64_t member_bytes() const { return tensor_.bytes() / count_; }
  Matrix members(int64_t first, int64_t count) const;

  const Tensor& tensor() const { return tensor_; }
  DType dtype() const { return dtype_; }  // if quantised: what a GPU's matrix units get it in
  int64_t rows() const { return rows_; }
  int64_t cols() const { return cols_; }
  bool gated() const { return gated_; }
  int64_t outputs() const { return gated_ ? rows_ / 2 : rows_; }
  bool quantized() const { return quantized_; }
  const QuantType& quant() const { return packing_.type; }
  const Tensor& column_order() const { return packing_.column_order; }

  int64_t stride() const;  // on a GPU: the elements in a row of `dtype`
  cpu::PackedMatrix panels(int64_t member = 0) const { return {data_of(member), dtype(), rows_, cols_, gated_}; }
  cpu::QuantMatrix quant_panels(int64_t member = 0) const { return {data_of(member), quant(), rows_, cols_, gated_}; }

 private:
  void* data_of(int64_t member) const {
    return member == 0 ? tensor_.data() : tensor_.data<std::byte>() + member * member_bytes();
  }

  Tensor tensor_;
  DType dtype_ = DType::kFloat32;
  int64_t rows_ = 0;
  int64_t cols_ = 0;
  int64_t count_ = 1;
  bool gated_ = false;
  bool quantized_ = false;
  Packing packing_;
};

// Matrices one below the other, which differ in how they are stored. If gated, they are one gated matrix, or two that
// are the gate and the up half.
struct Stack {
  std::vector<Matrix> pieces;
  bool gated = false;

  int64_t outputs() const;
};

// Fills matrices on many threads, holding only a few pieces on the host at a time.
class MatrixWriter {
 public:
  // Puts rows [first, first + count), densely and in the matrix's type, at `out`. Called from many threads.
  using Reader = std::function<void(int64_t first, int64_t count, void* out)>;
  using QuantReader = std::function<void(int64_t first, int64_t count, QuantRows& out)>;

  // `progress` hears how many weights each piece had, on the calling thread.
  MatrixWriter(Device& device, std::function<void(int64_t)> progress);

  // Fills `rows` rows from `first_row` on; `read` counts them from 0. A matrix's first row is written first.
  void write(const Matrix& matrix, int64_t first_row, int64_t rows, const Reader& read);
  void write_quantized(const Matrix& matrix, int64_t first_row, int64_t rows, const QuantReader& read);

 private:
  struct Staging {
    std::shared_ptr<std::byte> data;
    int64_t bytes = 0;
    std::unique_ptr<Event> uploaded;
  };

  // Puts some rows into the matrix on the CPU, or for a GPU at `buffer`. On the CPU, `buffer` is the thread's own.
  using Task = std::function<void(int64_t first, int64_t count, std::byte* buffer, int thread)>;

  std::byte* next_staging(int64_t bytes);
  void write_in_pieces(const Matrix& matrix, int64_t first_row, int64_t rows, const Task& task);

  Device& device_;
  std::function<void(int64_t)> progress_;
  std::unique_ptr<ThreadPool> own_pool_;
  ThreadPool& pool_;
  std::array<Staging, 2> staging_;  // one is filled while the other is uploaded
  int current_ = 0;
};

}  // namespace anywarp::ops
