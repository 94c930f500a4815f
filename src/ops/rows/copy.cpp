#include "ops/rows/copy.h"

#include <algorithm>

#include "kernels/shared/ranks.h"
#include "ops/dispatch.h"

namespace anywarp {
namespace {

// The shape and strides of a copy, with contiguous axes merged. At least one axis remains.
struct Walk {
  Shape shape;
  Shape out_strides;
  Shape in_strides;

  Walk(const Tensor& out, const Tensor& in) {
    for (int axis = 0; axis < out.shape().rank(); ++axis) {
      const int64_t size = out.size(axis);
      if (size == 1) continue;
      if (shape.rank() > 0 && out_strides[last()] == out.strides()[axis] * size &&
          in_strides[last()] == in.strides()[axis] * size) {
        shape[last()] *= size;
        out_strides[last()] = out.strides()[axis];
        in_strides[last()] = in.strides()[axis];
      } else {
        add(size, out.strides()[axis], in.strides()[axis]);
      }
    }
    if (shape.rank() == 0) add(1, 1, 1);
  }

  void add(int64_t size, int64_t out_stride, int64_t in_stride) {
    shape.push_back(size);
    out_strides.push_back(out_stride);
    in_strides.push_back(in_stride);
  }

  int last() const { return shape.rank() - 1; }
  bool dense_rows() const { return out_strides[last()] == 1 && in_strides[last()] == 1; }
};

int64_t offset_of(int64_t index, const Shape& shape, const Shape& strides) {
  int64_t offset = 0;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    offset += index % shape[axis] * strides[axis];
    index /= shape[axis];
  }
  return offset;
}

void copy_on_gpu(GpuDevice& gpu, const Tensor& out, const Tensor& in, const Walk& walk) {
  require(walk.shape.rank() <= kMaxRank, "A copy has at most {} axes that cannot be merged.", kMaxRank);
  int run = walk.dense_rows() ? ops::run_length(walk.shape[walk.last()], 8, {&out, &in}) : 1;
  CopyArguments arguments{.out = out.data(), .in = in.data(), .count = out.count()};
  for (int axis = 0; axis <= walk.last(); ++axis) {
    arguments.shape[axis] = walk.shape[axis];
    arguments.out_strides[axis] = walk.out_strides[axis];
    arguments.in_strides[axis] = walk.in_strides[axis];
    if (axis < walk.last()) run = ops::run_length(walk.out_strides[axis] | walk.in_strides[axis], run, {});
  }
  gpu.launch(Kernel("rows/copy", ops::kBlockThreads)
                 .type("Out", out.dtype())
                 .type("In", in.dtype())
                 .constant("kRank", walk.shape.rank())
                 .constant("kRun", run),
             {ceil_div(out.count() / run, ops::kBlockThreads)}, arguments);
}

void copy_on_cpu(const Tensor& out, const Tensor& in, const Walk& walk) {
  const Isa isa = ops::cpu_of(out.device()).isa();
  const int64_t row = walk.dense_rows() ? walk.shape[walk.last()] : 1;
  ops::for_pieces(out.device(), out.count(), 1, [&](int64_t first, int64_t count) {
    for (int64_t index = first, length = 0; index < first + count; index += length) {
      length = std::min(row - index % row, first + count - index);
      void* to = out.data<std::byte>() + offset_of(index, walk.shape, walk.out_strides) * size_of(out.dtype());
      const void* from = in.data<std::byte>() + offset_of(index, walk.shape, walk.in_strides) * size_of(in.dtype());
      if (out.dtype() == in.dtype() || (size_of(out.dtype()) == 2 && size_of(in.dtype()) == 2)) {
        convert(to, out.dtype(), from, in.dtype(), length);
      } else if (out.dtype() == DType::kFloat32) {
        cpu::widen(isa, static_cast<float*>(to), from, in.dtype(), length);
      } else {
        cpu::narrow(isa, to, out.dtype(), static_cast<const float*>(from), length);
      }
    }
  });
}

}  // namespace

void ops::copy(const Tensor& out, const Tensor& in) {
  require(out.shape() == in.shape(), "Cannot copy shape {} to shape {}.", in.shape(), out.shape());
  require(&out.device() == &in.device(), "Cannot copy from {} to {}. Go through the host.", in.device().id(),
          out.device().id());
  require(is_float(out.dtype()) == is_float(in.dtype()), "Cannot copy {} to {}.", in.dtype(), out.dtype());
  if (out.count() == 0) return;
  const Walk walk(out, in);
  if (GpuDevice* gpu = gpu_of(out.device())) return copy_on_gpu(*gpu, out, in, walk);
  copy_on_cpu(out, in, walk);
}

void ops::take_columns(const Tensor& out, const Tensor& x, const Tensor& order) {
  const int64_t cols = x.size(x.shape().rank() - 1);
  for (const Tensor* operand : {&out, &x}) check_operand("An operand of take_columns", *operand, x.shape(), out);
  check_dtype("The result of take_columns", out, x.dtype());
  check_operand("The order of columns", order, {cols}, out);
  check_dtype("The order of columns", order, DType::kInt32);
  if (GpuDevice* gpu = gpu_of(out.device()))
    return gpu->launch(Kernel("rows/take_columns", kBlockThreads).type("Element", x.dtype()).constant("kCols", cols),
                       {ceil_div(x.count(), kBlockThreads)},
                       BinaryArguments{out.data(), x.data(), order.data(), x.count()});
  const auto take = [&]<class Bits>(Bits* to, const Bits* from) {
    const int32_t* columns = order.data<int32_t>();
    for_pieces(out.device(), x.count() / cols, cols, [&](int64_t first, int64_t count) {
      for (int64_t row = first * cols; row < (first + count) * cols; row += cols) {
        for (int64_t i = 0; i < cols; ++i) to[row + i] = from[row + columns[i]];
      }
    });
  };
  size_of(x.dtype()) == 2 ? take(out.data<uint16_t>(), x.data<uint16_t>()) : take(out.data<float>(), x.data<float>());
}

void ops::clear(const Tensor& x) {
  check_operand("The operand of clear", x, x.shape(), x);
  check_dtype("The operand of clear", x, DType::kFloat32);
  if (GpuDevice* gpu = gpu_of(x.device()))
    return gpu->launch(Kernel("rows/clear", kBlockThreads), {ceil_div(x.count(), kBlockThreads)},
                       ClearArguments{x.data<float>(), x.count()});
  x.device().zero(x.data(), x.bytes());
}

reference::Floats reference::copy(const Floats& data, int64_t first, const Shape& shape, const Shape& strides) {
  Floats out(shape.count());
  for (int64_t i = 0; i < shape.count(); ++i) out[i] = data.at(first + offset_of(i, shape, strides));
  return out;
}

}  // namespace anywarp
