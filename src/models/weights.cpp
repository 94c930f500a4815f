#include "models/weights.h"

namespace anywarp {
namespace {

int64_t total_rows(const std::vector<Weights::Part>& parts) {
  int64_t rows = 0;
  for (const Weights::Part& part : parts) rows += part.rows;
  return rows;
}

}  // namespace

Weights::Weights(Checkpoint& checkpoint, Device& device, DType dtype)
    : checkpoint_(checkpoint), dtype_(dtype), storage_(std::make_shared<Storage>(device)) {}

ops::Matrix Weights::matrix(const std::vector<Part>& parts, int64_t cols, bool gated) {
  ops::Matrix matrix(storage_, dtype_, total_rows(parts), cols, gated);
  int64_t first_row = 0;
  for (const Part& part : parts) {
    loads_.emplace_back([this, matrix, first_row,
                         stored = checkpoint_.expect(part.name, {part.rows, cols})](ops::MatrixWriter& writer) {
      writer.write(matrix, first_row, stored.shape[0], [&](int64_t first, int64_t count, void* out) {
        checkpoint_.read(stored, first * matrix.cols(), count * matrix.cols(), out, dtype_);
      });
    });
    first_row += part.rows;
  }
  parameters_ += first_row * cols;
  matrix_bytes_ += first_row * cols * size_of(dtype_);
  return matrix;
}

Tensor Weights::vector(const std::vector<Part>& parts) {
  Tensor vector = Tensor::append_to(storage_, DType::kFloat32, {total_rows(parts)});
  int64_t first = 0;
  for (const Part& part : parts) {
    loads_.emplace_back([this, place = vector.rows(first, part.rows),
                         stored = checkpoint_.expect(part.name, {part.rows})](ops::MatrixWriter&) {
      std::vector<float> values(place.count());
      checkpoint_.read(stored, 0, place.count(), values.data(), DType::kFloat32);
      place.upload(values.data());
    });
    first += part.rows;
  }
  parameters_ += first;
  return vector;
}

Tensor Weights::constants(std::vector<float> values) {
  Tensor vector = Tensor::append_to(storage_, DType::kFloat32, {std::ssize(values)});
  loads_.emplace_back([vector, values = std::move(values)](ops::MatrixWriter&) { vector.upload(values.data()); });
  return vector;
}

void Weights::load(const Progress& progress) {
  storage_->allocate();
  int64_t done = 0;
  progress(0, matrix_bytes_);
  ops::MatrixWriter writer(storage_->device(), [&](int64_t bytes) { progress(done += bytes, matrix_bytes_); });
  for (const auto& load_one : loads_) load_one(writer);
  loads_.clear();
  storage_->device().synchronize();
}

}  // namespace anywarp
