#include "ops/matrix.h"

#include <algorithm>
#include <cstring>

#include "ops/dispatch.h"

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

Matrix::Matrix(const std::shared_ptr<Storage>& storage, DType dtype, int64_t rows, int64_t cols, bool gated)
    : rows_(rows), cols_(cols), gated_(gated) {
  require(is_float(dtype) && rows > 0 && cols > 0 && (!gated || rows % 2 == 0), "There is no {}{} weight of {} x {}.",
          gated ? "gated " : "", dtype, rows, cols);
  const Shape shape = storage->device().is_gpu()
                          ? Shape{rows, round_up(cols, kVectorBytes / size_of(dtype))}
                          : Shape{cpu::packed_bytes({nullptr, dtype, rows, cols, gated}) / size_of(dtype)};
  tensor_ = Tensor::append_to(storage, dtype, shape);
}

int64_t Matrix::stride() const { return tensor_.size(1); }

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
  const bool on_gpu = device_.is_gpu();
  const int64_t row_bytes = matrix.cols() * size_of(matrix.dtype());
  const int64_t pitch_bytes = on_gpu ? matrix.stride() * size_of(matrix.dtype()) : row_bytes;
  // Whole panels to a task, so that no two threads write the same cache lines.
  const int64_t task_rows = round_up(ceil_div(kTaskBytes, pitch_bytes), 32);
  const int64_t piece_rows = round_up(ceil_div(kPieceBytes, pitch_bytes), task_rows);
  if (!on_gpu && first_row == 0) {
    for_pieces(device_, matrix.tensor().bytes(), 0,
               [&](int64_t first, int64_t count) { std::memset(matrix.tensor().data<std::byte>() + first, 0, count); });
  }
  for (int64_t done = 0; done < rows; done += piece_rows) {
    const int64_t piece = std::min(piece_rows, rows - done);
    std::byte* staging = next_staging((on_gpu ? piece : task_rows * pool_.size()) * pitch_bytes);
    pool_.run(ceil_div(piece, task_rows), [&](int64_t task, int thread) {
      const int64_t first = done + task * task_rows;
      const int64_t count = std::min(task_rows, done + piece - first);
      std::byte* buffer = staging + (on_gpu ? task : thread) * task_rows * pitch_bytes;
      read(first, count, buffer);
      if (on_gpu) {
        spread_rows(buffer, count, row_bytes, pitch_bytes);
      } else {
        cpu::pack_rows(matrix.panels(), first_row + first, count, buffer);
      }
    });
    if (on_gpu) {
      matrix.tensor().rows(first_row + done, piece).upload(staging);
      staging_[current_].uploaded->record();
    }
    progress_(piece * row_bytes);
  }
}

}  // namespace anywarp::ops
