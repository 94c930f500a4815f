#include "ops/image/image.h"

#include <cmath>

#include "ops/dispatch.h"

namespace anywarp::ops {
namespace {

void check_typed(std::string_view name, const Tensor& tensor, DType dtype, const Shape& shape, const Tensor& out) {
  check_operand(name, tensor, shape, out);
  check_dtype(name, tensor, dtype);
}

}  // namespace

void cut_patches(const Tensor& out, const Tensor& pixels, const Tensor& places, int side, const PixelNorm& norm) {
  const int64_t patches = pixels.size(0) / side * (pixels.size(1) / side);
  const int elements = 3 * side * side;
  check_typed("The matrix of patches", out, DType::kFloat32, {patches, elements}, out);
  check_typed("The image", pixels, DType::kUInt8, {pixels.size(0), pixels.size(1), 3}, out);
  check_typed("The list of places", places, DType::kInt32, {patches, 2}, out);
  const PatchesArguments arguments{out.data<float>(), pixels.data<uint8_t>(), places.data<int>(),
                                   static_cast<int>(pixels.size(1)), norm};
  if (GpuDevice* gpu = gpu_of(out.device()))
    return gpu->launch(Kernel("image/image_patches", kBlockThreads).constant("kSide", side), {patches}, arguments);
  for_pieces(out.device(), patches, elements, [&](int64_t first, int64_t count) {
    for (int64_t patch = first; patch < first + count; ++patch) {
      for (int index = 0; index < elements; ++index)
        arguments.out[patch * elements + index] = arguments.element(static_cast<int>(patch), index, side);
    }
  });
}

void interpolate_positions(const Tensor& out, const Tensor& table, const Tensor& places, int rows, int columns) {
  const int64_t patches = int64_t{rows} * columns;
  const auto side = static_cast<int>(table.size(0));
  const auto width = static_cast<int>(table.size(2));
  check_typed("The result of interpolating", out, DType::kFloat32, {patches, width}, out);
  check_typed("The table of positions", table, DType::kFloat32, {side, side, width}, out);
  check_typed("The list of places", places, DType::kInt32, {patches, 2}, out);
  const InterpolateArguments arguments{out.data<float>(), table.data<float>(), places.data<int>(), rows, columns, side};
  if (GpuDevice* gpu = gpu_of(out.device()))
    return gpu->launch(Kernel("image/image_positions", kBlockThreads).constant("kWidth", width), {patches}, arguments);
  for_pieces(out.device(), patches, int64_t{4} * width, [&](int64_t first, int64_t count) {
    for (int64_t patch = first; patch < first + count; ++patch) arguments.fill(static_cast<int>(patch), width, 0, 1);
  });
}

void axial_angles(const Tensor& angles, const Tensor& positions, const Tensor& axes, const Tensor& inverse_frequencies,
                  float magnitude) {
  const int64_t tokens = positions.size(0);
  const int64_t pairs = inverse_frequencies.count();
  check_typed("The table of angles", angles, DType::kFloat32, {tokens, 2 * pairs}, angles);
  check_typed("The table of positions", positions, DType::kInt32, {tokens, positions.size(1)}, angles);
  check_typed("The list of axes", axes, DType::kInt32, {pairs}, angles);
  check_typed("The list of frequencies", inverse_frequencies, DType::kFloat32, {pairs}, angles);
  const AxialAnglesArguments args{angles.data<float>(),
                                  positions.data<int>(),
                                  axes.data<int>(),
                                  inverse_frequencies.data<float>(),
                                  static_cast<int>(tokens),
                                  static_cast<int>(positions.size(1)),
                                  magnitude};
  if (GpuDevice* gpu = gpu_of(angles.device()))
    return gpu->launch(Kernel("image/image_angles", kBlockThreads).constant("kPairs", pairs),
                       {ceil_div(tokens * pairs, kBlockThreads)}, args);
  for_pieces(angles.device(), tokens, 16 * pairs, [&](int64_t first, int64_t count) {
    for (int64_t token = first; token < first + count; ++token) {
      for (int64_t pair = 0; pair < pairs; ++pair) {
        const int position = args.positions[token * args.axis_count + args.axes[pair]];
        const float angle = static_cast<float>(position) * args.inverse_frequencies[pair];
        args.angles[2 * token * pairs + pair] = std::cos(angle) * magnitude;
        args.angles[(2 * token + 1) * pairs + pair] = std::sin(angle) * magnitude;
      }
    }
  });
}

}  // namespace anywarp::ops
