// The scales of the layouts that store a matrix row by row.
#include <algorithm>
#include <cmath>

#include "core/math.h"
#include "formats/elements.h"
#include "formats/packed/layouts.h"

namespace anywarp::packed {
namespace {

float e8m0_value(uint8_t code) { return code == 255 ? NAN : std::ldexp(1.0F, code - 127); }

// ModelOpt keeps an axis of 1 after each of the two that count blocks.
std::vector<int64_t> plain_shape(const std::vector<int64_t>& shape) {
  return shape.size() == 4 && shape[1] == 1 && shape[3] == 1 ? std::vector{shape[0], shape[2]} : shape;
}

// `tensor` has a line of `groups` scales for each `line_rows` rows.
Parts::Reader<float> scale_reader(const IndexedTensor& tensor, int64_t groups, int64_t line_rows, float factor) {
  return [=, &tensor](int64_t first, int64_t count, float* out) {
    static const std::array<float, 256> kPowers = [] {
      std::array<float, 256> powers{};
      for (size_t code = 0; code < powers.size(); ++code) powers[code] = e8m0_value(code);
      return powers;
    }();
    const int64_t line_bytes = groups * (tensor.dtype ? size_of(*tensor.dtype) : 1);
    const int64_t start = first / line_rows;
    const std::vector<uint8_t> lines = read_lines(tensor, line_bytes, start, ceil_div(first + count, line_rows));
    for (int64_t row = 0; row < count; ++row) {
      const uint8_t* const line = &lines[((first + row) / line_rows - start) * line_bytes];
      if (tensor.dtype) {
        convert(out + row * groups, DType::kFloat32, line, *tensor.dtype, groups);
      } else {
        std::transform(line, line + groups, out + row * groups, [](uint8_t code) { return kPowers[code]; });
      }
    }
    const std::span scales(out, count * groups);
    for (float& scale : scales) scale *= factor;
    check_scales(scales, tensor.name, *tensor.file);
  };
}

}  // namespace

Parts scaled_parts(const Module& module, const IndexedTensor& scales, float factor) {
  const int64_t width = holds_exponents(scales.type) ? 1 : size_of(scales.expect_floats());
  const std::vector<int64_t> shape = plain_shape(scales.shape);
  Parts parts{.rows = module.rows, .cols = module.cols, .group_columns = module.cols};
  const auto [block_rows, block_cols] = module.scheme.block.value_or(std::array{module.rows, module.cols});
  int64_t line_rows = 1;
  if (shape == std::vector{ceil_div(module.rows, block_rows), ceil_div(module.cols, block_cols)}) {
    line_rows = block_rows;
    parts.groups = shape[1];
    parts.group_columns = block_cols;
  } else if (shape.size() < 2 && scales.bytes == width) {
    line_rows = module.rows;
  } else if (shape.size() == 2 && shape[0] == module.rows && shape[1] > 0) {
    parts.groups = shape[1];
    parts.group_columns = columns_in_group(scales, module.cols, parts.groups, 0);
  } else if (shape != std::vector{module.rows}) {
    throw scales.mismatch(format("has shape [{}], which fits no tensor, block, row or group of a matrix [{}, {}]",
                                 join(scales.shape), module.rows, module.cols));
  }
  if (module.has("weight_g_idx"))
    parts.group_of = read_group_of(module.take("weight_g_idx"), module.cols, parts.groups);
  parts.scales = scale_reader(scales, parts.groups, line_rows, factor);
  return parts;
}

}  // namespace anywarp::packed
