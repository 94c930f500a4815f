#include "support/quantized.h"

#include <algorithm>
#include <cmath>

#include "support/values.h"

namespace anywarp::test {
namespace {

template <class T>
void copy_rows(std::vector<T>& to, const std::vector<T>& from, int64_t first, int64_t rows_in_all) {
  std::copy_n(from.begin() + first * std::ssize(from) / rows_in_all, to.size(), to.begin());
}

}  // namespace

QuantRows random_rows(const QuantType& type, int64_t rows, int64_t cols) {
  QuantRows out(type, rows, cols);
  const int codes = 1 << type.bits;
  for (uint8_t& code : out.codes) {
    code = random_int(0, codes - 1);
    if (type.levels == Levels::kFp8 && code % 128 == 127) --code;
  }
  const bool has_sub_mins = type.offset == Offset::kSubMin;
  const int most = type.bits == 2 ? 15 : type.bits == 6 ? 127 : has_sub_mins ? 63 : 31;
  for (int8_t& scale : out.sub_scales) scale = static_cast<int8_t>(random_int(has_sub_mins ? 0 : -most - 1, most));
  for (uint8_t& min : out.sub_mins) min = random_int(0, most);
  const float level = type.levels == Levels::kLinear ? static_cast<float>(codes) / 2
                      : type.levels == Levels::kFp4  ? 12
                                                     : 127;
  const float size = 2 / std::sqrt(static_cast<float>(cols)) / level / static_cast<float>(type.group > 0 ? most : 1);
  out.scales = random_floats(std::ssize(out.scales), type.scale_dtype, size / 4, size);
  out.mins = random_floats(std::ssize(out.mins), type.scale_dtype, size * level / 4, size * level);
  if (type.offset == Offset::kZeroPoint)
    std::ranges::generate(out.mins, [&] { return static_cast<float>(random_int(0, codes)); });
  return out;
}

void write_rows(const ops::Matrix& matrix, const QuantRows& stored) {
  ops::MatrixWriter writer(matrix.tensor().device(), [](int64_t) {});
  writer.write_quantized(matrix, 0, stored.rows, [&](int64_t first, int64_t count, QuantRows& out) {
    out.reshape(stored.type, count, stored.cols);
    copy_rows(out.codes, stored.codes, first, stored.rows);
    copy_rows(out.scales, stored.scales, first, stored.rows);
    copy_rows(out.mins, stored.mins, first, stored.rows);
    copy_rows(out.sub_scales, stored.sub_scales, first, stored.rows);
    copy_rows(out.sub_mins, stored.sub_mins, first, stored.rows);
  });
}

}  // namespace anywarp::test
