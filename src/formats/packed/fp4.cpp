// 4-bit floats (e2m1), two to a byte, the first column in the low bits.
//
//   MXFP4   codes [rows, cols / 2] or as blocks [rows, cols / 32, 16], and an e8m0 scale for every 32 columns
//   NVFP4   codes [rows, cols / 2], an e4m3 scale for every 16 columns, and a float for the tensor: ModelOpt's
//           weight_scale_2, which multiplies, or compressed-tensors' weight_global_scale, which divides
#include <algorithm>

#include "formats/elements.h"
#include "formats/packed/layouts.h"

namespace anywarp::packed {
namespace {

constexpr float kLevelUnit = 0.5F;  // kFp4Levels are twice the values

// Of the scales of each `group` columns.
void expect_groups(const Module& module, const IndexedTensor& scales, int64_t group) {
  if (module.cols % group != 0)
    throw scales.mismatch(format("is for groups of {} columns, which do not divide {}", group, module.cols));
  scales.expect_shape({module.rows, module.cols / group});
}

Parts mxfp4_parts(const Module& module, const IndexedTensor& scales) {
  if (!holds_exponents(scales.type)) throw scales.unsupported_type("types there are U8, F8_E8M0 and F8_E4M3");
  expect_groups(module, scales, quant::kMxfp4.span);
  Parts parts = scaled_parts(module, scales, kLevelUnit);
  parts.type = quant::kMxfp4;
  return parts;
}

Parts nvfp4_parts(const Module& module, const IndexedTensor& sub_scales) {
  expect_groups(module, sub_scales, quant::kNvfp4.group);
  const bool divides = module.scheme.method == Method::kCompressedTensors && !module.has("weight_scale_2");
  const IndexedTensor& global = module.take(divides ? "weight_global_scale" : "weight_scale_2");
  if (global.bytes != size_of(global.expect_floats())) throw global.mismatch("is not a single number");
  Parts parts = scaled_parts(module, global);
  parts.type = quant::kNvfp4;
  parts.scales = [&global, divides, read = parts.scales](int64_t first, int64_t count, float* out) {
    read(first, count, out);
    const std::span scales(out, count);
    for (float& scale : scales) scale = divides ? kLevelUnit / scale : kLevelUnit * scale;
    check_scales(scales, global.name, *global.file);
  };
  parts.sub_scales = [&sub_scales, groups = sub_scales.shape[1]](int64_t first, int64_t count, int8_t* out) {
    constexpr uint8_t kNan = 0x7f;  // the codes above it are negative
    sub_scales.file->read(sub_scales.offset + first * groups, count * groups, out);
    if (std::any_of(out, out + count * groups, [](int8_t code) { return static_cast<uint8_t>(code) >= kNan; }))
      throw Error(
          Status::kBadModel,
          "Tensor {} in {} has a scale that is negative or NaN. Download the file again, or quantise the model again.",
          sub_scales.name, sub_scales.file->name());
  };
  return parts;
}

}  // namespace

Parts fp4_parts(const Module& module, std::string_view codes_part) {
  constexpr int64_t kBlockBytes = quant::kMxfp4.span / 2;
  const IndexedTensor& codes = module.take(codes_part);
  const IndexedTensor& scales = module.take(module.scales_part());
  if (codes.type != "I8") codes.expect_type("U8");
  codes.expect_shape(codes_part == "blocks" ? std::vector{module.rows, module.cols / 2 / kBlockBytes, kBlockBytes}
                                            : std::vector{module.rows, module.cols / 2});
  if (module.has("weight_g_idx")) throw module.take("weight_g_idx").mismatch("reorders columns, which FP4 does not do");
  Parts parts = (scales.type == "F8_E4M3" ? nvfp4_parts : mxfp4_parts)(module, scales);
  parts.codes = nibble_reader(codes, module.cols);
  return parts;
}

}  // namespace anywarp::packed
