#include "runtime/weights.h"

#include <algorithm>

#include "formats/quantize/search.h"

namespace anywarp {
namespace {

// None if this rank holds all.
std::vector<Run> cut_along(const Extent& side) {
  return side.held() == side.whole() ? std::vector<Run>() : side.runs(side.split().value().share);
}

}  // namespace

Weights::Weights(Checkpoint& checkpoint, Device& device, DType dtype, Placement placement, Observer observer)
    : checkpoint_(checkpoint),
      dtype_(dtype),
      placement_(std::move(placement)),
      observer_(std::move(observer)),
      own_(std::make_shared<Storage>(device)),
      on_host_(placement_.host != nullptr ? std::make_shared<Storage>(*placement_.host) : nullptr),
      storage_(own_) {}

void Weights::begin_layer(std::optional<int> layer) {
  storage_ = layer && *layer >= placement_.card_layers ? on_host_ : own_;
}

Slice Weights::slice(const Part& part, const Extent& cols, const std::vector<int64_t>& whole_shape) {
  StoredTensor whole = checkpoint_.expect(part.name, whole_shape);
  if (observer_) observer_(whole, part.rows, cols);
  return {checkpoint_, std::move(whole), {cut_along(part.rows), cut_along(cols)}};
}

Slice Weights::matrix_slice(const Part& part, const Extent& cols) {
  return slice(part, cols, {part.rows.whole(), cols.whole()});
}

void Weights::fill(const ops::Matrix& matrix, std::span<const Slice> parts, int64_t first_row, int64_t rows) {
  int64_t filled = 0;
  for (const Slice& part : parts) {
    const int64_t taken = rows > 0 ? rows : part.tensor().shape[0];
    add_load(matrix.tensor(), [=](ops::MatrixWriter& writer) {
      if (matrix.quantized())
        return writer.write_quantized(matrix, filled, taken, [&](int64_t first, int64_t count, QuantRows& out) {
          part.read_quantized(first_row + first, count, out);
        });
      writer.write(matrix, filled, taken, [&](int64_t first, int64_t count, void* out) {
        part.read((first_row + first) * matrix.cols(), count * matrix.cols(), out, matrix.dtype());
      });
    });
    filled += taken;
  }
  matrix_weights_ += matrix.rows() * matrix.cols();
  count_weights(matrix);
}

void Weights::count_weights(const ops::Matrix& matrix, int64_t copies) {
  const int64_t count = copies * matrix.rows() * matrix.cols();
  parameters_ += count;
  if (matrix.quantized()) weights_by_type_[std::string(matrix.quant().name)] += count;
}

ops::Matrix Weights::matrix(std::span<const Slice> parts, bool gated) {
  const StoredTensor& head = parts[0].tensor();
  std::optional<ops::Matrix::Packing> packing;
  if (head.quant) packing = {*head.quant, {}};
  if (packing && !head.column_order.empty()) packing->column_order = indices(head.column_order);
  int64_t rows = 0;
  for (const Slice& part : parts) rows += part.tensor().shape[0];
  ops::Matrix matrix(storage_, dtype_, rows, head.shape[1], gated, packing);
  fill(matrix, parts);
  return matrix;
}

ops::Matrix Weights::exact_matrix(const Slice& slice) {
  ops::Matrix matrix(storage_, DType::kFloat32, slice.tensor().shape[0], slice.tensor().shape[1]);
  fill(matrix, {&slice, 1});
  return matrix;
}

ops::Matrix Weights::rough_copy(const Slice& slice) {
  const int64_t cols = slice.tensor().shape[1];
  ops::Matrix matrix(storage_, dtype_, slice.tensor().shape[0], cols, false, ops::Matrix::Packing{quant::kQ8_0, {}});
  add_load(matrix.tensor(), [=, isa = chosen_isa()](ops::MatrixWriter& writer) {
    writer.write_quantized(matrix, 0, matrix.rows(), [&](int64_t first, int64_t count, QuantRows& out) {
      std::vector<float> values(count * cols);
      slice.read(first * cols, count * cols, values.data(), DType::kFloat32);
      for (float& value : values) value = std::abs(value) <= kLargestQuantizable ? value : 0;
      out.reshape(quant::kQ8_0, count, cols);
      quantize(isa, values.data(), out);
    });
  });
  matrix_weights_ += matrix.rows() * cols;
  return matrix;
}

std::pair<ops::Matrix, ops::Matrix> Weights::head_matrices(const std::string& name, const Split& split,
                                                           int64_t key_rows, int64_t value_rows, int64_t cols) {
  const int64_t heads = split.heads();
  const int64_t head_rows = key_rows + value_rows;
  const Slice stored = matrix_slice({name, split.per_head(head_rows)}, cols);
  const ops::Matrix keys(storage_, dtype_, cols, key_rows, false, {}, heads);
  const ops::Matrix values(storage_, dtype_, value_rows, cols, false, {}, heads);
  add_load(keys.tensor(), [=, this](ops::MatrixWriter& writer) {
    const int64_t width = size_of(dtype_);
    std::vector<std::byte> rows(head_rows * cols * width);
    for (int64_t head = 0; head < heads; ++head) {
      stored.read(head * head_rows * cols, head_rows * cols, rows.data(), dtype_);
      writer.write(keys.members(head, 1), 0, cols, [&](int64_t first, int64_t count, void* out) {
        for (int64_t i = 0; i < count * key_rows; ++i)
          std::copy_n(&rows[(i % key_rows * cols + first + i / key_rows) * width], width,
                      static_cast<std::byte*>(out) + i * width);
      });
      writer.write(values.members(head, 1), 0, value_rows, [&](int64_t first, int64_t count, void* out) {
        std::copy_n(&rows[(key_rows + first) * cols * width], count * cols * width, static_cast<std::byte*>(out));
      });
    }
  });
  parameters_ += heads * head_rows * cols;
  matrix_weights_ += heads * head_rows * cols;
  return {keys, values};
}

ops::Stack Weights::stack(std::span<const Slice> slices, bool gated) {
  ops::Stack stack{.gated = gated};
  for (auto first = slices.begin(); first != slices.end();) {
    const StoredTensor& head = first->tensor();
    const auto end = std::find_if(first, slices.end(), [&](const Slice& part) {
      return part.tensor().quant != head.quant || part.tensor().column_order != head.column_order;
    });
    stack.pieces.push_back(matrix({first, end}, gated && end - first == std::ssize(slices)));
    first = end;
  }
  return stack;
}

ops::Matrix Weights::table(const Slice& slice) {
  if (!slice.whole().column_order.empty())
    throw Error(Status::kUnsupported,
                "The embedding {} is quantised with act-order, which anywarp does not run. Use a model whose embedding "
                "is left as it is.",
                slice.whole().name);
  return matrix({&slice, 1}, false);
}

std::string Weights::quantization() const {
  const auto most = std::ranges::max_element(weights_by_type_, {}, [](const auto& entry) { return entry.second; });
  return most == weights_by_type_.end() ? "" : most->first;
}

Tensor Weights::vector(const std::vector<Part>& parts) {
  int64_t rows = 0;
  for (const Part& part : parts) rows += part.rows.held();
  Tensor vector = Tensor::append_to(storage_, DType::kFloat32, {rows});
  int64_t first = 0;
  for (const Part& part : parts) {
    add_load(vector, [place = vector.rows(first, part.rows.held()),
                      stored = slice(part, 1, {part.rows.whole()})](ops::MatrixWriter&) {
      std::vector<float> values(place.count());
      stored.read(0, place.count(), values.data(), DType::kFloat32);
      place.upload(values.data());
    });
    first += part.rows.held();
  }
  parameters_ += rows;
  return vector;
}

Tensor Weights::taps(const Part& part, int64_t count) {
  Tensor taps = Tensor::append_to(storage_, DType::kFloat32, {count, part.rows.held()});
  add_load(taps, [=, stored = slice(part, count, {part.rows.whole(), 1, count})](ops::MatrixWriter&) {
    std::vector<float> by_row(taps.count());
    std::vector<float> by_tap(taps.count());
    stored.read(0, taps.count(), by_row.data(), DType::kFloat32);
    for (int64_t i = 0; i < taps.count(); ++i) by_tap[i % count * taps.size(1) + i / count] = by_row[i];
    taps.upload(by_tap.data());
  });
  parameters_ += taps.count();
  return taps;
}

Tensor Weights::constants(std::vector<float> values) {
  Tensor vector = Tensor::append_to(storage_, DType::kFloat32, {std::ssize(values)});
  add_load(vector, [vector, values = std::move(values)](ops::MatrixWriter&) { vector.upload(values.data()); });
  return vector;
}

Tensor Weights::indices(std::span<const int32_t> values) {
  Tensor place = Tensor::append_to(storage_, DType::kInt32, {std::ssize(values)});
  add_load(place, [place, kept = std::vector(values.begin(), values.end())](ops::MatrixWriter&) {
    place.upload(kept.data());
  });
  return place;
}

StoredTensor Weights::leave_in_files(const std::string& name, const std::vector<int64_t>& shape) {
  StoredTensor stored = checkpoint_.expect(name, shape);
  const int64_t count = shape[0] * shape[1];
  parameters_ += count;
  file_table_bytes_ += stored.quant ? count / 8 * stored.quant->bits : count * size_of(stored.dtype);
  return stored;
}

Tensor Weights::array(const std::string& name, const std::vector<int64_t>& shape) {
  Shape sides;
  for (const int64_t side : shape) sides.push_back(side);
  Tensor place = Tensor::append_to(storage_, DType::kFloat32, sides);
  add_load(place, [place, stored = Slice(checkpoint_, checkpoint_.expect(name, shape))](ops::MatrixWriter&) {
    std::vector<float> values(place.count());
    stored.read(0, place.count(), values.data(), DType::kFloat32);
    place.upload(values.data());
  });
  parameters_ += place.count();
  return place;
}

std::vector<int64_t> Weights::integers(const std::string& name, int64_t count) {
  return checkpoint_.integers(name, {count}, INT64_MAX);
}

Tensor Weights::index_table(const std::string& name, int64_t rows, int64_t cols, int32_t limit) {
  const std::vector<int64_t> values = checkpoint_.integers(name, {rows, cols}, limit);
  return indices(std::vector<int32_t>(values.begin(), values.end())).reshape({rows, cols});
}

ops::Matrix Weights::matrix_set(const std::string& name, const Split& groups, int64_t rows, int64_t cols) {
  const Slice stored = matrix_slice({name, groups.per_group(rows)}, cols);
  ops::Matrix set(storage_, dtype_, rows, cols, false, {}, groups.groups());
  for (int64_t group = 0; group < set.count(); ++group) fill(set.members(group, 1), {&stored, 1}, group * rows, rows);
  return set;
}

void Weights::load(const Progress& progress) {
  int64_t done = 0;
  progress(0, bytes());
  for (size_t node = 0; node < on_nodes_.size(); ++node) {
    on_nodes_[node]->allocate();
    prefer_node(on_nodes_[node]->data(), on_nodes_[node]->bytes(), placement_.nodes[node].id);
  }
  for (const std::shared_ptr<Storage>& storage : {own_, on_host_}) {
    if (!storage) continue;
    storage->allocate();
    ops::MatrixWriter writer(storage->device(), [&](int64_t weights) {
      const double share = static_cast<double>(done += weights) / static_cast<double>(matrix_weights_);
      progress(static_cast<int64_t>(share * static_cast<double>(bytes())), bytes());
    });
    for (const auto& [device, load_one] : loads_) {
      if (device == &storage->device()) load_one(writer);
    }
    storage->device().synchronize();
  }
  loads_.clear();
}

}  // namespace anywarp
