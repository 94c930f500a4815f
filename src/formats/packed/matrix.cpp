#include "formats/packed/matrix.h"

#include <algorithm>
#include <numeric>

#include "core/math.h"

namespace anywarp::packed {

Matrix::Matrix(Parts parts) : parts_(std::move(parts)) {
  if (!parts_.group_of.empty()) sort_columns();
  const int64_t span = std::min(parts_.group_columns, parts_.cols);
  if (span == 0 || span % kQuantChunk != 0 || parts_.cols % kQuantChunk != 0) return;
  quant_ = parts_.type;
  quant_->span = static_cast<int>(span);
}

// Activation order scatters each group over the row. Sorted by group, the columns form runs again, unless the groups
// are uneven: then group_columns is left at 0.
void Matrix::sort_columns() {
  const std::vector<int32_t>& group_of = parts_.group_of;
  std::vector<int32_t> order(parts_.cols);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int32_t col) { return std::pair(group_of[col], col); });
  const int64_t run = std::ranges::count(group_of, 0);
  parts_.group_columns = 0;
  if (run == 0 || ceil_div(parts_.cols, run) != parts_.groups) return;
  for (int64_t i = 0; i < parts_.cols; ++i)
    if (group_of[order[i]] != i / run) return;

  parts_.group_columns = run;
  if (std::ranges::is_sorted(order)) {
    parts_.group_of = std::vector<int32_t>();
  } else {
    column_order_ = std::move(order);
  }
}

StoredTensor Matrix::describe(const std::string& name) const {
  return {name, DType::kBFloat16, {parts_.rows, parts_.cols}, quant_, quant_ ? column_order_ : std::vector<int32_t>()};
}

void Matrix::read(int64_t first, int64_t count, QuantRows& out) const {
  const int64_t cols = parts_.cols;
  out.reshape(quant_.value(), count, cols);
  if (count == 0) return;
  parts_.codes(first, count, out.codes.data());
  parts_.scales(first, count, out.scales.data());
  if (parts_.zero_points) parts_.zero_points(first, count, out.mins.data());
  if (parts_.sub_scales) parts_.sub_scales(first, count, out.sub_scales.data());
  if (column_order_.empty()) return;

  std::vector<uint8_t> unsorted(cols);
  const uint8_t* const from = unsorted.data();
  const int32_t* const order = column_order_.data();
  for (int64_t row = 0; row < count; ++row) {
    uint8_t* const codes = &out.codes[row * cols];
    std::copy_n(codes, cols, unsorted.begin());
#pragma GCC unroll 8
    for (int64_t i = 0; i < cols; ++i) codes[i] = from[order[i]];
  }
}

void Matrix::unpack(int64_t first, int64_t count, float* out) const {
  std::vector<uint8_t> codes(count * parts_.cols);
  std::vector<float> scales(count * parts_.groups);
  std::vector<float> zero_points(count * parts_.groups);
  parts_.codes(first, count, codes.data());
  parts_.scales(first, count, scales.data());
  if (parts_.zero_points) parts_.zero_points(first, count, zero_points.data());

  std::vector<int8_t> sub_scales(parts_.sub_scales ? count * parts_.cols / parts_.type.group : 0);
  if (parts_.sub_scales) parts_.sub_scales(first, count, sub_scales.data());

  std::array<float, 256> levels{};
  for (int code = 0; code < 1 << parts_.type.bits; ++code) levels[code] = level_of(parts_.type, code);
  std::vector<int32_t> group_of = parts_.group_of;
  for (auto col = std::ssize(group_of); col < parts_.cols; ++col) group_of.push_back(col / parts_.group_columns);
  for (int64_t row = 0; row < count; ++row) {
    for (int64_t col = 0; col < parts_.cols; ++col) {
      const int64_t at = row * parts_.cols + col;
      const int64_t group = row * parts_.groups + group_of[col];
      const float sub_scale = sub_scales.empty() ? 1 : level_of(quant::fp8(0), sub_scales[at / parts_.type.group]);
      out[at] = scales[group] * sub_scale * (levels[codes[at]] - zero_points[group]);
    }
  }
}

}  // namespace anywarp::packed
