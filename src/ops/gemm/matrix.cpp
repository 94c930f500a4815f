#include "ops/gemm/matrix.h"

#include <algorithm>
#include <cstring>

#include "kernels/cpu/gemm/panel.h"
#include "ops/dispatch.h"
#include "ops/quant/packed_rows.h"

namespace anywarp::ops {
namespace {

constexpr int64_t kPieceBytes = 32 << 20;
constexpr int64_t kTaskBytes = 512 << 10;
constexpr int kMaxReaders = 16;

// Moves dense rows apart, in place, and zeroes the gaps.
void spread_rows(std::byte* data, int64_t rows, int64_t row_bytes, int64_t pitch_bytes) {
  if (pitch_bytes == row_bytes) return;
  for (int64_t row = rows - 1; row >= 0; --row) {
    std::memmove(data + row * pitch_bytes, data + row * row_bytes, row_bytes);
    std::memset(data + row * pitch_bytes + row_bytes, 0, pitch_bytes - row_bytes);
  }
}

}  // namespace

Matrix::Matrix(const std::shared_ptr<Storage>& storage, DType dtype, int64_t rows, int64_t cols, bool gated,
               std::optional<Packing> packing, int64_t count)
    : dtype_(dtype),
      rows_(rows),
      cols_(cols),
      count_(count),
      gated_(gated),
      quantized_(packing.has_value()),
      packing_(std::move(packing).value_or(Packing{})) {
  require(is_float(dtype) && rows > 0 && cols > 0 && (!gated || rows % 2 == 0), "There is no {}{} weight of {} x {}.",
          gated ? "gated " : "", dtype, rows, cols);
  const bool on_gpu = storage->device().is_gpu();
  if (quantized_) {
    require(cols % kQuantChunk == 0, "A quantised weight has {} columns, but needs a multiple of {}.", cols,
            kQuantChunk);
    const Shape words = on_gpu ? Shape{count * rows, PackedRows(quant(), cols).row_bytes() / 4}
                               : Shape{count * round_up(cpu::packed_bytes(quant_panels()), cpu::kLineBytes) / 4};
    tensor_ = Tensor::append_to(storage, DType::kInt32, words);
  } else {
    tensor_ = Tensor::append_to(
        storage, dtype,
        on_gpu ? Shape{count * rows, stride()} : Shape{count * cpu::packed_bytes(panels()) / size_of(dtype)});
  }
}

Matrix::Matrix(const Tensor& dense, bool gated, int64_t count)
    : tensor_(dense),
      dtype_(dense.dtype()),
      rows_(dense.size(0) / count),
      cols_(dense.size(1)),
      count_(count),
      gated_(gated) {}

Matrix Matrix::members(int64_t first, int64_t count) const {
  Matrix some = *this;
  some.tensor_ = tensor_.rows(first * (tensor_.size(0) / count_), count * (tensor_.size(0) / count_));
  some.count_ = count;
  return some;
}

int64_t Matrix::stride() const { return round_up(cols_, kVectorBytes / size_of(dtype_)); }

int64_t Stack::outputs() const {
  int64_t rows = 0;
  for (const Matrix& piece : pieces) rows += piece.rows();
  return gated ? rows / 2 : rows;
}

MatrixWriter::MatrixWriter(Device& device, std::function<void(int64_t)> progress)
    : device_(device),
      progress_(std::move(progress)),
      own_pool_(device.is_gpu() ? std::make_unique<ThreadPool>(std::min(default_threads().threads, kMaxReaders))
                                : nullptr),
      pool_(own_pool_ ? *own_pool_ : cpu_of(device).pool()) {
  for (Staging& staging : staging_) staging.uploaded = device.make_event();
}

std::byte* MatrixWriter::next_staging(int64_t bytes) {
  current_ = device_.is_gpu() ? 1 - current_ : 0;
  Staging& staging = staging_[current_];
  staging.uploaded->wait();
  if (staging.bytes < bytes) {
    staging.data = device_.allocate_staging(bytes);
    staging.bytes = bytes;
  }
  return staging.data.get();
}

void MatrixWriter::write(const Matrix& matrix, int64_t first_row, int64_t rows, const Reader& read) {
  const int64_t width = size_of(matrix.dtype());
  write_in_pieces(matrix, first_row, rows, [&](int64_t first, int64_t count, std::byte* buffer, int) {
    read(first, count, buffer);
    if (device_.is_gpu()) return spread_rows(buffer, count, matrix.cols() * width, matrix.stride() * width);
    cpu::pack_rows(matrix.panels(), first_row + first, count, buffer);
  });
}

void MatrixWriter::write_quantized(const Matrix& matrix, int64_t first_row, int64_t rows, const QuantReader& read) {
  std::vector<QuantRows> of_thread(pool_.size());
  write_in_pieces(matrix, first_row, rows, [&](int64_t first, int64_t count, std::byte* buffer, int thread) {
    read(first, count, of_thread[thread]);
    if (device_.is_gpu()) return PackedRows(matrix.quant(), matrix.cols()).pack(of_thread[thread], buffer);
    cpu::pack_rows(matrix.quant_panels(), first_row + first, of_thread[thread]);
  });
}

void MatrixWriter::write_in_pieces(const Matrix& matrix, int64_t first_row, int64_t rows, const Task& task) {
  const bool on_gpu = device_.is_gpu();
  const int64_t pitch_bytes =
      on_gpu ? matrix.tensor().bytes() / matrix.rows() : matrix.cols() * size_of(matrix.dtype());
  // Whole panels to a task, so that no two threads write the same cache lines.
  const int64_t task_rows = round_up(ceil_div(kTaskBytes, matrix.cols() * size_of(matrix.dtype())), 32);
  const int64_t piece_rows = round_up(ceil_div(kPieceBytes, pitch_bytes), task_rows);
  if (!on_gpu && first_row == 0) {
    for_pieces(device_, matrix.tensor().bytes(), 0,
               [&](int64_t first, int64_t count) { std::memset(matrix.tensor().data<std::byte>() + first, 0, count); });
  }
  for (int64_t done = 0; done < rows; done += piece_rows) {
    const int64_t piece = std::min(piece_rows, rows - done);
    std::byte* staging = next_staging((on_gpu ? piece : task_rows * pool_.size()) * pitch_bytes);
    pool_.run(ceil_div(piece, task_rows), [&](int64_t index, int thread) {
      const int64_t first = done + index * task_rows;
      task(first, std::min(task_rows, done + piece - first),
           staging + (on_gpu ? index : thread) * task_rows * pitch_bytes, thread);
    });
    if (on_gpu) {
      matrix.tensor().rows(first_row + done, piece).upload(staging);
      staging_[current_].uploaded->record();
    }
    progress_(piece * matrix.cols());
  }
}

}  // namespace anywarp::ops
