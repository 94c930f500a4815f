#include "models/weights.h"

#include <algorithm>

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

ops::Matrix Weights::matrix(std::span<const StoredTensor> parts, bool gated) {
  const StoredTensor& head = parts[0];
  const int64_t cols = head.shape[1];
  std::optional<ops::Matrix::Packing> packing;
  if (head.quant) packing = {*head.quant, {}};
  if (packing && !head.column_order.empty()) {
    packing->column_order = Tensor::append_to(storage_, DType::kInt32, {cols});
    loads_.emplace_back(
        [place = packing->column_order, order = head.column_order](ops::MatrixWriter&) { place.upload(order.data()); });
  }
  int64_t rows = 0;
  for (const StoredTensor& part : parts) rows += part.shape[0];
  ops::Matrix matrix(storage_, dtype_, rows, cols, gated, packing);
  int64_t first_row = 0;
  for (const StoredTensor& part : parts) {
    loads_.emplace_back([this, matrix, first_row, part](ops::MatrixWriter& writer) {
      if (matrix.quantized())
        return writer.write_quantized(
            matrix, first_row, part.shape[0],
            [&](int64_t first, int64_t count, QuantRows& out) { checkpoint_.read_quantized(part, first, count, out); });
      writer.write(matrix, first_row, part.shape[0], [&](int64_t first, int64_t count, void* out) {
        checkpoint_.read(part, first * matrix.cols(), count * matrix.cols(), out, dtype_);
      });
    });
    first_row += part.shape[0];
  }
  parameters_ += rows * cols;
  matrix_weights_ += rows * cols;
  if (packing) weights_by_type_[std::string(packing->type.name)] += rows * cols;
  return matrix;
}

ops::Stack Weights::stack(const std::vector<Part>& parts, int64_t cols, bool gated) {
  std::vector<StoredTensor> stored;
  stored.reserve(parts.size());
  for (const Part& part : parts) stored.push_back(checkpoint_.expect(part.name, {part.rows, cols}));
  ops::Stack stack{.gated = gated};
  for (auto first = stored.begin(); first != stored.end();) {
    const auto end = std::find_if(first, stored.end(), [&](const StoredTensor& part) {
      return part.quant != first->quant || part.column_order != first->column_order;
    });
    stack.pieces.push_back(matrix({first, end}, gated && end - first == std::ssize(stored)));
    first = end;
  }
  return stack;
}

ops::Matrix Weights::table(const Part& part, int64_t cols) {
  const StoredTensor stored = checkpoint_.expect(part.name, {part.rows, cols});
  if (!stored.column_order.empty())
    throw Error(Status::kUnsupported,
                "The embedding {} is quantised with act-order, which anywarp does not run. Use a model whose embedding "
                "is left as it is.",
                part.name);
  return matrix({&stored, 1}, false);
}

std::string Weights::quantization() const {
  const auto most = std::ranges::max_element(weights_by_type_, {}, [](const auto& entry) { return entry.second; });
  return most == weights_by_type_.end() ? "" : most->first;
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
  progress(0, bytes());
  ops::MatrixWriter writer(storage_->device(), [&](int64_t weights) {
    const double share = static_cast<double>(done += weights) / static_cast<double>(matrix_weights_);
    progress(static_cast<int64_t>(share * static_cast<double>(bytes())), bytes());
  });
  for (const auto& load_one : loads_) load_one(writer);
  loads_.clear();
  storage_->device().synchronize();
}

}  // namespace anywarp
