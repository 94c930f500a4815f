#include "formats/quantize/quantizing_checkpoint.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/math.h"
#include "formats/expert_names.h"
#include "formats/quantize/search.h"
#include "kernels/cpu/kernels.h"

namespace anywarp {
namespace {

// `values` start at row `first`, and come in whole chunks.
void refuse_unquantizable(const StoredTensor& tensor, int64_t first, int64_t columns, std::span<const float> values) {
  const auto unfit = [](float value) { return !(std::fabs(value) <= kLargestQuantizable); };
  for (size_t chunk = 0; chunk < values.size(); chunk += kQuantChunk) {
    const float* const x = &values[chunk];
    int count = 0;  // a loop without an exit can be vectorised
    for (int i = 0; i < kQuantChunk; ++i) count += static_cast<int>(unfit(x[i]));
    if (count == 0) continue;
    const float value = *std::find_if(x, x + kQuantChunk, unfit);
    throw Error(Status::kNumeric, "Tensor {} holds {} in row {}, which cannot be quantised. {}", tensor.name, value,
                first + chunk / columns,
                std::isfinite(value) ? "Run this model without quantising it." : "Download the model again.");
  }
}

}  // namespace

StoredTensor QuantizingCheckpoint::expect(const std::string& name, const std::vector<int64_t>& shape) {
  StoredTensor tensor = source().expect(name, shape);
  originals_.insert_or_assign(name, tensor);
  if (is_kept(tensor) && ExpertName::parse(name)) return expected_.emplace_back(std::move(tensor));
  if (tensor.quant && tensor.quant->levels != Levels::kFp8)
    throw Error(Status::kUnsupported,
                "The model is quantised already: tensor {} is {}. Quantising it again, to {}, would add to its error. "
                "Run it as it is, or start from its bfloat16 or float16 version.",
                name, tensor.quant->name, mix_.name);
  if (tensor.quant) tensor.dtype = DType::kBFloat16;
  if (shape.size() == 2) {
    const bool is_output = name == kOutputName || (name == kEmbeddingName && tied());
    tensor.quant = type_in(mix_, name, shape[1], layers_, is_output);
  }
  return expected_.emplace_back(std::move(tensor));
}

std::vector<int64_t> QuantizingCheckpoint::integers(const std::string& name, const std::vector<int64_t>& shape,
                                                    int64_t limit) {
  return (integers_[name] = {shape, source().integers(name, shape, limit)}).values;
}

void QuantizingCheckpoint::read(const StoredTensor& tensor, int64_t first, int64_t count, void* out,
                                DType dtype) const {
  if (!tensor.quant) return source().read(originals_.at(tensor.name), first, count, out, dtype);
  const int64_t cols = tensor.shape[1];
  QuantRows rows;
  read_quantized(tensor, first / cols, ceil_div(first + count, cols) - first / cols, rows);
  std::vector<float> values(rows.codes.size());
  dequantize(rows, values.data());
  cpu::narrow(isa_, out, dtype, values.data() + first % cols, count);
}

void QuantizingCheckpoint::read_quantized(const StoredTensor& tensor, int64_t first, int64_t count,
                                          QuantRows& out) const {
  if (!tensor.quant) return source().read_quantized(tensor, first, count, out);
  read_quantized_columns(tensor, first, count, 0, tensor.shape[1], out);
}

int64_t QuantizingCheckpoint::read_quantized_columns(const StoredTensor& tensor, int64_t first, int64_t count,
                                                     int64_t first_column, int64_t columns, QuantRows& out) const {
  const StoredTensor& original = originals_.at(tensor.name);
  if (is_kept(tensor)) return source().read_quantized_columns(original, first, count, first_column, columns, out);
  const int64_t cols = tensor.shape[1];
  std::vector<float> values(count * columns);
  const int64_t rows_at_once = columns == cols ? count : 1;
  for (int64_t row = 0; row < count; row += rows_at_once)
    source().read(original, (first + row) * cols + first_column, rows_at_once * columns, &values[row * columns],
                  DType::kFloat32);
  refuse_unquantizable(tensor, first, columns, values);
  out.reshape(tensor.quant.value(), count, columns);
  quantize(isa_, values.data(), out);
  return first_column;
}

void QuantizingCheckpoint::read_original(const StoredTensor& tensor, int64_t first, int64_t count, float* out) const {
  const int64_t cols = std::accumulate(tensor.shape.begin() + 1, tensor.shape.end(), int64_t{1}, std::multiplies<>());
  source().read(originals_.at(tensor.name), first * cols, count * cols, out, DType::kFloat32);
  const std::span<const float> values(out, count * cols);
  if (tensor.quant) return refuse_unquantizable(tensor, first, cols, values);
  const auto unfit = std::ranges::find_if(values, [](float value) { return !std::isfinite(value); });
  if (unfit != values.end())
    throw Error(Status::kNumeric, "Tensor {} holds {}. Download the model again.", tensor.name, *unfit);
}

}  // namespace anywarp
