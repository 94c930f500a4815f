#include "formats/quantize/write_gguf.h"

#include <algorithm>

#include "core/math.h"
#include "formats/gguf/names.h"
#include "formats/quantize/encode.h"
#include "formats/quantize/header.h"
#include "formats/quantize/new_file.h"

namespace anywarp::gguf {
namespace {

constexpr int64_t kTaskWeights = 1 << 16;
constexpr int64_t kTasksBetweenReports = 128;  // for each thread

// Vectors are float32. A matrix that no quantised type fits keeps its own.
const TensorType* type_to_write(const StoredTensor& tensor) {
  if (tensor.quant) return find_type(tensor.quant->name);
  const DType dtype = tensor.shape.size() == 1 ? DType::kFloat32 : tensor.dtype;
  return find_type(dtype == DType::kFloat32 ? "F32" : dtype == DType::kFloat16 ? "F16" : "BF16");
}

// A vector counts as one column.
int64_t columns_of(const std::vector<int64_t>& shape) { return shape.size() == 1 ? 1 : shape[1]; }

// In the order of checkpoint.expected(), and then the rotary divisors.
std::vector<TensorEntry> lay_out(const QuantizingCheckpoint& checkpoint, int64_t divisors) {
  std::vector<TensorEntry> entries;
  int64_t offset = 0;
  const auto add = [&](const std::string& name, const TensorType* type, const std::vector<int64_t>& shape) {
    entries.push_back({name, type, shape, offset, shape[0] * type->row_bytes(columns_of(shape))});
    offset = round_up(offset + entries.back().bytes, kDefaultAlignment);
  };
  for (const StoredTensor& tensor : checkpoint.expected()) {
    const std::string name = tensor_name(tensor.name);
    if (name.empty() || tensor.shape.size() > 2)
      throw Error(Status::kUnsupported, "Tensor {} cannot be written as GGUF. Use --quantize when you run the model.",
                  tensor.name);
    add(name == "output.weight" && checkpoint.tied() ? "token_embd.weight" : name, type_to_write(tensor), tensor.shape);
  }
  if (divisors > 0) add(kRotaryDivisors, find_type("F32"), {divisors});
  return entries;
}

// Rows [first, first + count) as the file holds them. If `paired_head_dim` is set, they are whole heads.
std::vector<char> file_rows(const Checkpoint& checkpoint, const StoredTensor& tensor, const TensorType& type,
                            int64_t first, int64_t count, int paired_head_dim) {
  const int64_t cols = columns_of(tensor.shape);
  const int64_t row_bytes = type.row_bytes(cols);
  std::vector<char> bytes(count * row_bytes);
  if (tensor.quant) {
    QuantRows rows;
    checkpoint.read_quantized(tensor, first, count, rows);
    encode_rows(rows, bytes.data());
  } else {
    checkpoint.read(tensor, first * cols, count * cols, bytes.data(), type.dtype);
  }
  if (paired_head_dim == 0) return bytes;
  std::vector<char> moved(bytes.size());
  for (int64_t row = 0; row < count; ++row)
    std::copy_n(&bytes[row * row_bytes], row_bytes, &moved[paired_row(row, paired_head_dim) * row_bytes]);
  return moved;
}

}  // namespace

Written write(const QuantizingCheckpoint& checkpoint, const Description& description, const fs::path& path,
              ThreadPool& pool, const std::function<void(int64_t, int64_t)>& progress) {
  const std::vector<float>& divisors = description.rotary_divisors;
  const std::vector<TensorEntry> entries = lay_out(checkpoint, std::ssize(divisors));
  const std::string header = encode_header(description.keys, entries);
  const int64_t start = std::ssize(header);
  Written written{.bytes = start + round_up(entries.back().offset + entries.back().bytes, kDefaultAlignment)};

  NewFile file(path);
  file.reserve(written.bytes);
  file.write(0, header.data(), start);
  if (!divisors.empty()) file.write(start + entries.back().offset, divisors.data(), entries.back().bytes);
  for (size_t i = 0; i < checkpoint.expected().size(); ++i) {
    const StoredTensor& tensor = checkpoint.expected()[i];
    const TensorEntry& entry = entries[i];
    const int64_t rows = tensor.shape[0];
    const int64_t cols = columns_of(tensor.shape);
    const auto place_of = [&](int64_t row) { return start + entry.offset + row * entry.type->row_bytes(cols); };
    const int paired_head_dim = is_rotated(entry.name) ? description.paired_head_dim : 0;
    const int64_t task_rows = round_up(ceil_div(kTaskWeights, cols), std::max(paired_head_dim, 1));
    const int64_t piece_rows = task_rows * kTasksBetweenReports * pool.size();
    for (int64_t done = 0; done < rows; done += piece_rows) {
      progress(place_of(done), written.bytes);
      pool.run(ceil_div(std::min(piece_rows, rows - done), task_rows), [&](int64_t task, int /*thread*/) {
        const int64_t first = done + task * task_rows;
        const std::vector<char> bytes =
            file_rows(checkpoint, tensor, *entry.type, first, std::min(task_rows, rows - first), paired_head_dim);
        file.write(place_of(first), bytes.data(), std::ssize(bytes));
      });
    }
    written.parameters += rows * cols;
    ++written.tensors[std::string(entry.type->name)];
  }
  progress(written.bytes, written.bytes);
  file.publish();
  return written;
}

}  // namespace anywarp::gguf
