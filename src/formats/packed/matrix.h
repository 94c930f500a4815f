// A quantised matrix that is spread over several safetensors tensors:
//
//   weight[row, col] = scale[row, group(col)] * (level(code[row, col]) - zero_point[row, group(col)])
#pragma once

#include <functional>

#include "formats/checkpoint.h"

namespace anywarp::packed {

// Integers around their middle code, as in W8A8 models. They need no zero points.
constexpr QuantType symmetric_integers(int bits, int span, DType scale_dtype) {
  QuantType type = quant::integers(bits, span, scale_dtype);
  type.zero = 1 << (bits - 1);
  type.offset = Offset::kNone;
  return type;
}

// How a layout gives those parts.
struct Parts {
  // Writes the part's rows [first, first + count), row-major. Safe from many threads.
  template <class T>
  using Reader = std::function<void(int64_t first, int64_t count, T* out)>;

  int64_t rows = 0;
  int64_t cols = 0;
  QuantType type;  // but for its span
  int64_t groups = 1;
  int64_t group_columns = 0;      // of each group but the last; unused if there is a `group_of`
  std::vector<int32_t> group_of;  // [cols], each below `groups`; empty if groups are runs of columns
  Reader<uint8_t> codes;          // [rows, cols]
  Reader<float> scales;           // [rows, groups]
  Reader<float> zero_points;      // [rows, groups]; only if the type has them
  Reader<int8_t> sub_scales;      // [rows, cols / type.group] of e4m3, which multiply too; likewise
};

class Matrix {
 public:
  explicit Matrix(Parts parts);

  // It has no `quant` if its width or its groups do not suit QuantRows.
  StoredTensor describe(const std::string& name) const;

  // Only if it has `quant`.
  void read(int64_t first, int64_t count, QuantRows& out) const;

  // out: [count, cols], columns in their true order.
  void unpack(int64_t first, int64_t count, float* out) const;

 private:
  void sort_columns();

  Parts parts_;
  std::optional<QuantType> quant_;
  std::vector<int32_t> column_order_;
};

}  // namespace anywarp::packed
