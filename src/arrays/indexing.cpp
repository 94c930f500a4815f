#include "arrays/indexing.h"

#include "arrays/cpu_loops.h"
#include "arrays/elementwise.h"
#include "arrays/launch.h"
#include "arrays/map.h"
#include "arrays/reduce.h"

namespace anywarp::arrays {
namespace {

void check_range(const Tensor& index, int64_t size, bool from_end) {
  if (index.count() == 0) return;
  const Tensor flat = reshape(index, {-1});
  const Tensor ends = empty(DType::kInt64, {2});
  copy(ends.rows(0, 1), reduce("min", flat, {0}));
  copy(ends.rows(1, 1), reduce("max", flat, {0}));
  std::array<int64_t, 2> values{};
  ends.download(values.data());
  const int64_t least = index.dtype() == DType::kUInt64 || !from_end ? 0 : -size;
  for (const int64_t value : values)
    require(value >= least && value < size, "The index {} is out of range for an axis of {} elements.", value, size);
}

// In elements, from the array's first.
Tensor offsets_of(const Tensor& array, std::span<const Tensor> indices, bool from_end) {
  require(!indices.empty() && std::ssize(indices) <= array.shape().rank(),
          "An array of shape {} cannot take {} indices.", array.shape(), indices.size());
  Tensor offsets;
  for (int axis = 0; axis < std::ssize(indices); ++axis) {
    const Kind kind = kind_of(indices[axis].dtype());
    require(kind == Kind::kSigned || kind == Kind::kUnsigned, "An index is {}, but integers are needed.",
            indices[axis].dtype());
    check_range(indices[axis], array.size(axis), from_end);
    const Tensor term = apply("remainder", {as_type(indices[axis], DType::kInt64), array.size(axis)});
    apply("multiply", {term, array.strides()[axis]}, term);
    offsets = offsets ? apply("add", {offsets, term}) : term;
  }
  return offsets;
}

Shape listed_shape(const Tensor& array, const Tensor& offsets, size_t indexed) {
  return joined(offsets.shape(), part_of(array.shape(), static_cast<int>(indexed), array.shape().rank()));
}

// False where the values are broadcast along the indices. Then the order of writes does not matter.
bool varies_with_index(const Tensor& listed, const Tensor& offsets) {
  for (int axis = 0; axis < offsets.shape().rank(); ++axis) {
    if (listed.size(axis) > 1 && listed.strides()[axis] != 0) return true;
  }
  return false;
}

void move_indexed(const Tensor& listed, const Tensor& table, const Tensor& offsets, bool to_table) {
  if (listed.count() == 0) return;
  const int rank = listed.shape().rank();
  Shape table_strides;
  Shape offset_strides;
  for (int axis = 0; axis < rank; ++axis) {
    const bool is_index = axis < offsets.shape().rank();
    table_strides.push_back(is_index ? 0 : table.strides()[table.shape().rank() - rank + axis]);
    offset_strides.push_back(is_index ? offsets.strides()[axis] : 0);
  }
  IndexedArguments args{.listed = listed.data(),
                        .table = table.data(),
                        .offsets = offsets.data<Long>(),
                        .bytes = static_cast<int>(size_of(table.dtype())),
                        .to_table = to_table};
  args.axes = plan_walk(listed.shape(), std::array<const Shape*, 3>{&listed.strides(), &table_strides, &offset_strides},
                        args.strides, false);
  GpuDevice* gpu = ops::gpu_of(table.device());
  if (gpu == nullptr) return move_indexed_on_cpu(table.device(), args);
  const Kernel kernel("arrays/array_indexed", ops::kBlockThreads);
  Tensor slots;
  if (to_table && varies_with_index(listed, offsets)) {  // NumPy keeps the last value of a repeated index
    require(offsets.count() < UINT32_MAX, "An assignment on a card takes fewer than {} indices. Assign in pieces.",
            UINT32_MAX);
    const int bits = static_cast<int>(std::bit_width<uint64_t>(2 * offsets.count() - 1));
    slots = empty(DType::kUInt32, {int64_t{1} << bits});
    fill(slots, 0);
    args.last = {args.offsets, slots.data<unsigned>(), offsets.count(), bits, true};
    gpu->launch(kernel, striding_grid(*gpu, offsets.count()), args);
    args.last.filling = false;
  }
  gpu->launch(kernel, striding_grid(*gpu, listed.count()), args);
}

}  // namespace

Tensor take(const Tensor& array, std::span<const Tensor> indices, bool from_end) {
  const Tensor offsets = offsets_of(array, indices, from_end);
  Tensor result = empty(array.dtype(), listed_shape(array, offsets, indices.size()));
  move_indexed(result, array, offsets, false);
  return result;
}

void put(const Tensor& array, std::span<const Tensor> indices, const Tensor& values) {
  check_writable(array);
  const Tensor offsets = offsets_of(array, indices, true);
  const Tensor source = may_overlap(values, array) ? copy_of(values, array.dtype()) : as_type(values, array.dtype());
  move_indexed(broadcast_to(source, listed_shape(array, offsets, indices.size())), array, offsets, true);
}

}  // namespace anywarp::arrays
