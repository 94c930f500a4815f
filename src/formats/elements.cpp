#include "formats/elements.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/math.h"
#include "kernels/cpu/kernels.h"

namespace anywarp {
namespace {

// Throws if narrowing to 16 bits makes a finite value infinite.
void narrow_checked(Isa isa, const StoredTensor& tensor, std::span<const float> values, void* out, DType dtype) {
  cpu::narrow(isa, out, dtype, values.data(), std::ssize(values));
  if (dtype == DType::kFloat32) return;
  const auto* const narrowed = static_cast<const uint16_t*>(out);
  const uint16_t infinity = dtype == DType::kFloat16 ? 0x7c00 : 0x7f80;
  for (size_t i = 0; i < values.size(); ++i)
    if ((narrowed[i] & 0x7fff) == infinity && std::isfinite(values[i]))
      throw Error(Status::kNumeric, "Tensor {} holds {}, which is too large for {}. Use --dtype {}.", tensor.name,
                  values[i], dtype, tensor.dtype == dtype ? DType::kFloat32 : tensor.dtype);
}

}  // namespace

DType commonest(const std::map<DType, int64_t>& elements) {
  return std::ranges::max_element(elements, {}, [](const auto& entry) { return entry.second; })->first;
}

void check_elements(const StoredTensor& tensor, int64_t first, int64_t count) {
  int64_t elements = 1;
  for (const int64_t size : tensor.shape) elements *= size;
  require(first >= 0 && count >= 0 && count <= elements - first, "Tensor {} has no {} elements from {} on.",
          tensor.name, count, first);
}

void check_rows(const StoredTensor& tensor, int64_t first, int64_t count) {
  require(tensor.quant && tensor.shape.size() == 2 && first >= 0 && count >= 0 && count <= tensor.shape[0] - first,
          "Tensor {} has no {} quantised rows from {} on.", tensor.name, count, first);
}

void check_scales(std::span<const float> scales, const std::string& tensor, const InputFile& file) {
  if (!std::ranges::all_of(scales, [](float scale) { return std::isfinite(scale); }))
    throw Error(Status::kBadModel,
                "Tensor {} in {} has a scale that is not finite. Download the file again, or quantise the model again.",
                tensor, file.name());
}

std::vector<int64_t> read_integers(const StoredTensor& tensor, const InputFile& file, int64_t offset, int64_t limit) {
  const int64_t width = size_of(tensor.dtype);
  const int64_t count = std::accumulate(tensor.shape.begin(), tensor.shape.end(), int64_t{1}, std::multiplies<>());
  if (count > (file.size() - offset) / width)
    throw Error(Status::kBadModel, "{} ends inside tensor {}. Download it again.", file.name(), tensor.name);
  const auto read = [&]<class Integer>(std::vector<Integer> stored) {
    file.read(offset, count * width, stored.data());
    return std::vector<int64_t>(stored.begin(), stored.end());
  };
  std::vector<int64_t> values = width == 4 ? read(std::vector<int32_t>(count)) : read(std::vector<int64_t>(count));
  for (const int64_t value : values) {
    if (value < 0 || value >= limit)
      throw Error(Status::kBadModel,
                  "Tensor {} in {} holds {}, but its values must be from 0 to {}. Download it again.", tensor.name,
                  file.name(), value, limit - 1);
  }
  return values;
}

void read_floats(const StoredTensor& tensor, const InputFile& file, int64_t offset, int64_t count, void* out,
                 DType dtype) {
  constexpr int64_t kPiece = 8192;
  const int64_t width = size_of(tensor.dtype);
  if (dtype == tensor.dtype) return file.read(offset, count * width, out);
  const Isa isa = chosen_isa();
  for (int64_t done = 0; done < count; done += kPiece) {
    const int64_t piece = std::min(kPiece, count - done);
    float values[kPiece];
    file.read(offset + done * width, piece * width, values);
    cpu::widen(isa, values, values, tensor.dtype, piece);
    narrow_checked(isa, tensor, {values, values + piece}, static_cast<std::byte*>(out) + done * size_of(dtype), dtype);
  }
}

void read_unpacked(const StoredTensor& tensor, const RowUnpacker& unpack, int64_t first, int64_t count, void* out,
                   DType dtype) {
  constexpr int64_t kPieceRows = 32;
  const Isa isa = chosen_isa();
  const int64_t cols = tensor.shape.back();
  const int64_t end = first + count;
  std::vector<float> values;
  for (int64_t at = first; at < end;) {
    const int64_t row = at / cols;
    const int64_t rows = std::min(kPieceRows, ceil_div(end, cols) - row);
    values.resize(rows * cols);
    unpack(row, rows, values.data());
    const int64_t piece = std::min((row + rows) * cols, end) - at;
    narrow_checked(isa, tensor, std::span(values).subspan(at % cols, piece),
                   static_cast<std::byte*>(out) + (at - first) * size_of(dtype), dtype);
    at += piece;
  }
}

void read_dequantized(const Checkpoint& checkpoint, const StoredTensor& tensor, int64_t first, int64_t count, void* out,
                      DType dtype) {
  QuantRows packed;
  std::vector<float> as_read;
  const auto unpack = [&](int64_t first_row, int64_t rows, float* values) {
    checkpoint.read_quantized(tensor, first_row, rows, packed);
    dequantize(packed, values);
    if (tensor.column_order.empty()) return;
    for (float* row = values; row < values + rows * packed.cols; row += packed.cols) {
      as_read.assign(row, row + packed.cols);
      for (int64_t i = 0; i < packed.cols; ++i) row[tensor.column_order[i]] = as_read[i];
    }
  };
  read_unpacked(tensor, unpack, first, count, out, dtype);
}

}  // namespace anywarp
