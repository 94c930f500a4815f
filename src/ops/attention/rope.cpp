#include "ops/attention/rope.h"

#include <cmath>

#include "ops/dispatch.h"

namespace anywarp {
namespace {

// The angle is rounded to float32 first, as the models were trained with.
void fill_angles(float* angles, int32_t position, std::span<const float> inverse_frequencies, float magnitude) {
  const size_t half = inverse_frequencies.size();
  for (size_t i = 0; i < half; ++i) {
    const float angle = static_cast<float>(position) * inverse_frequencies[i];
    angles[i] = std::cos(angle) * magnitude;
    angles[half + i] = std::sin(angle) * magnitude;
  }
}

Kernel rope_kernel(std::string_view entry, DType dtype, int64_t head_dim) {
  return Kernel("attention/rope", ops::kBlockThreads, entry).type("Element", dtype).constant("kHeadDim", head_dim);
}

}  // namespace

void ops::rotary_angles(const Tensor& angles, const Tensor& positions, const Tensor& inverse_frequencies,
                        float magnitude) {
  const int64_t tokens = positions.count();
  const int64_t half = inverse_frequencies.count();
  check_operand("The table of angles", angles, {tokens, 2 * half}, angles);
  check_operand("The list of positions", positions, {tokens}, angles);
  check_operand("The list of frequencies", inverse_frequencies, {half}, angles);
  check_dtype("The table of angles", angles, DType::kFloat32);
  check_dtype("The list of positions", positions, DType::kInt32);
  check_dtype("The list of frequencies", inverse_frequencies, DType::kFloat32);
  if (GpuDevice* gpu = gpu_of(angles.device()))
    return gpu->launch(rope_kernel("rotary_angles", DType::kFloat32, 2 * half),
                       {ceil_div(tokens * half, kBlockThreads)},
                       AnglesArguments{angles.data<float>(), positions.data<int>(), inverse_frequencies.data<float>(),
                                       static_cast<int>(tokens), magnitude});
  for_pieces(angles.device(), tokens, 16 * half, [&](int64_t first, int64_t count) {
    for (int64_t token = first; token < first + count; ++token)
      fill_angles(angles.data<float>() + token * 2 * half, positions.data<int32_t>()[token],
                  {inverse_frequencies.data<float>(), static_cast<size_t>(half)}, magnitude);
  });
}

void ops::rope(Workspace& workspace, const Tensor& out, const Tensor& x, const Tensor& angles) {
  for (const Tensor* operand : {&out, &x}) {
    check_float("An operand of rope", *operand, 3);
    check_operand("An operand of rope", *operand, x.shape(), out);
    check_dtype("An operand of rope", *operand, x.dtype());
  }
  const int64_t heads = x.size(1);
  const int64_t head_dim = x.size(2);
  require(head_dim > 0 && head_dim % 2 == 0, "rope needs an even head size, not {}.", head_dim);
  check_operand("The table of angles", angles, {x.size(0), head_dim}, out);
  check_dtype("The table of angles", angles, DType::kFloat32);
  if (GpuDevice* gpu = gpu_of(out.device()))
    return gpu->launch(
        rope_kernel("rope", x.dtype(), head_dim), {ceil_div(x.count() / 2, kBlockThreads)},
        RopeArguments{out.data(), x.data(), angles.data<float>(), x.count() / 2, static_cast<int>(heads)});
  with_wide_output(workspace, out, false, [&](const Tensor& result) {
    const Tensor wide = widened(workspace, x);
    for_pieces(out.device(), x.size(0) * heads, head_dim, [&](int64_t first, int64_t count) {
      for (int64_t head = first; head < first + count; ++head)
        cpu::rotate(cpu_of(out.device()).isa(), result.data<float>() + head * head_dim,
                    wide.data<float>() + head * head_dim, angles.data<float>() + head / heads * head_dim,
                    static_cast<int>(head_dim));
    });
  });
}

reference::Floats reference::rotary_angles(std::span<const int32_t> positions, const Floats& inverse_frequencies,
                                           float magnitude) {
  Floats angles;
  for (const int32_t position : positions) {
    for (const bool sine : {false, true}) {
      for (const float frequency : inverse_frequencies) {
        const double angle = static_cast<float>(position) * frequency;
        angles.push_back(static_cast<float>((sine ? std::sin(angle) : std::cos(angle)) * magnitude));
      }
    }
  }
  return angles;
}

reference::Floats reference::rope(const Floats& x, const Floats& angles, int heads, int head_dim) {
  Floats out(x.size());
  const int half = head_dim / 2;
  for (size_t first = 0; first < x.size(); first += head_dim) {
    const float* cosines = &angles[first / head_dim / heads * head_dim];
    const float* sines = cosines + half;
    for (int i = 0; i < half; ++i) {
      const double low = x[first + i];
      const double high = x[first + half + i];
      out[first + i] = static_cast<float>(low * cosines[i] - high * sines[i]);
      out[first + half + i] = static_cast<float>(high * cosines[i] + low * sines[i]);
    }
  }
  return out;
}

}  // namespace anywarp
