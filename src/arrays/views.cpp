#include "arrays/views.h"

#include <algorithm>

#include "arrays/array_device.h"
#include "core/error.h"

namespace anywarp::arrays {

Shape part_of(const Shape& shape, int first, int end) {
  Shape part;
  for (int axis = first; axis < end; ++axis) part.push_back(shape[axis]);
  return part;
}

Shape joined(Shape first, const Shape& second) {
  for (const int64_t size : second) first.push_back(size);
  return first;
}

int checked_axis(int64_t axis, int rank) {
  require(axis >= -rank && axis < rank, "There is no axis {} in an array with {} of them.", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape shape = a.rank() < b.rank() ? b : a;
  const Shape& shorter = a.rank() < b.rank() ? a : b;
  for (int axis = 0; axis < shorter.rank(); ++axis) {
    int64_t& size = shape[shape.rank() - shorter.rank() + axis];
    if (size == 1) size = shorter[axis];
    require(shorter[axis] == size || shorter[axis] == 1,
            "The shapes {} and {} do not broadcast. Counted from the last, sizes must be equal or 1.", a, b);
  }
  return shape;
}

Tensor broadcast_to(const Tensor& array, const Shape& shape) {
  if (array.shape() == shape) return array;
  Shape strides = shape;
  bool fits = array.shape().rank() <= shape.rank();
  for (int axis = 0, own = array.shape().rank() - shape.rank(); fits && axis < shape.rank(); ++axis, ++own) {
    const bool repeats = own < 0 || array.size(own) != shape[axis];
    strides[axis] = repeats ? 0 : array.strides()[own];
    fits = own < 0 || !repeats || array.size(own) == 1;
  }
  require(fits, "The shape {} does not broadcast to {}.", array.shape(), shape);
  checked_count(shape);
  return array.restride(0, shape, strides);
}

Tensor last_axes_swapped(const Tensor& array) {
  Shape shape = array.shape();
  Shape strides = array.strides();
  for (Shape* numbers : {&shape, &strides}) std::swap((*numbers)[shape.rank() - 2], (*numbers)[shape.rank() - 1]);
  return array.restride(0, shape, strides);
}

Shape resolved(Shape shape, int64_t count) {
  const Shape given = shape;
  const int unknown = static_cast<int>(std::ranges::find(shape, -1) - shape.begin());
  if (unknown < shape.rank()) shape[unknown] = 1;
  const int64_t known = checked_count(shape);
  if (unknown < shape.rank() && known > 0) shape[unknown] = count / known;
  require(shape.count() == count && (known > 0 || unknown == shape.rank()), "{} elements cannot take the shape {}.",
          count, given);
  return shape;
}

// Each of the fewest axes that walk the array must split into whole axes of the new shape.
std::optional<Tensor> reshaped_view(const Tensor& array, const Shape& shape) {
  if (array.contiguous()) return array.reshape(shape);
  Strides walked{};
  const Axes axes = plan_walk(array.shape(), std::array{&array.strides()}, &walked, false);
  Shape strides = shape;
  int source = 0;
  int64_t taken = 1;  // of that axis
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (taken == axes.sizes[source] && source + 1 < axes.rank) {
      ++source;
      taken = 1;
    }
    strides[axis] = walked.of[source] * taken;
    taken *= shape[axis];
    if (axes.sizes[source] % taken != 0) return std::nullopt;
  }
  return array.restride(0, shape, strides);
}

Extent extent_of(const Shape& shape, const Shape& strides) {
  constexpr int64_t kFarthest = int64_t{1} << 56;
  if (shape.count() == 0) return {};
  Extent extent{0, 1};
  for (int axis = 0; axis < shape.rank(); ++axis) {
    int64_t reach = 0;
    require(!__builtin_mul_overflow(shape[axis] - 1, strides[axis], &reach) && reach > -kFarthest && reach < kFarthest,
            "The shape {} with the strides {} reaches beyond any memory.", shape, strides);
    (reach < 0 ? extent.begin : extent.end) += reach;
  }
  return extent;
}

Tensor checked_view(const Tensor& array, int64_t first, const Shape& shape, const Shape& strides) {
  if (checked_count(shape) > 0) {
    const Extent extent = extent_of(shape, strides);
    const int64_t width = size_of(array.dtype());
    const int64_t before = (array.data<std::byte>() - array.storage().data()) / width;
    require(first >= -before - extent.begin && first <= array.storage().bytes() / width - before - extent.end,
            "A view from element {} with the shape {} and the strides {} leaves its array's memory.", first, shape,
            strides);
  }
  return array.restride(first, shape, strides);
}

Tensor element_at(const Tensor& array, DType dtype, void* address, bool read_only) {
  const Storage& storage = array.storage();
  const int64_t offset = reinterpret_cast<int64_t>(address) - reinterpret_cast<int64_t>(storage.data());
  require(offset >= 0 && offset <= storage.bytes(), "The address of a view is outside its array's memory.");
  require(reinterpret_cast<intptr_t>(address) % size_of(dtype) == 0, "The view is not aligned for {}. Copy it first.",
          dtype);
  std::shared_ptr<std::byte> memory(std::make_shared<Tensor>(array), storage.data());
  return {
      std::make_shared<Storage>(array.device(), std::move(memory), storage.bytes(), read_only || storage.read_only()),
      offset,
      dtype,
      {}};
}

Tensor view_of_memory(Device& device, const void* data, DType dtype, const Shape& shape) {
  const std::shared_ptr<std::byte> memory(std::shared_ptr<void>(), static_cast<std::byte*>(const_cast<void*>(data)));
  return {std::make_shared<Storage>(device, memory, shape.count() * size_of(dtype)), 0, dtype, shape};
}

bool may_overlap(const Tensor& a, const Tensor& b) {
  const auto addresses = [](const Tensor& array) {
    const Extent extent = extent_of(array.shape(), array.strides());
    const auto first = reinterpret_cast<int64_t>(array.data());
    return Extent{first + extent.begin * size_of(array.dtype()), first + extent.end * size_of(array.dtype())};
  };
  const Extent left = addresses(a);
  const Extent right = addresses(b);
  return left.begin < right.end && right.begin < left.end;
}

void check_writable(const Tensor& array) {
  require(!array.storage().read_only(), "The array is read-only, as its owner asked. Write to a copy.");
  for (int axis = 0; axis < array.shape().rank(); ++axis)
    require(array.strides()[axis] != 0 || array.size(axis) == 1 || array.count() == 0,
            "A broadcast array repeats its elements, so it cannot be written to. Write to a copy.");
}

Axes plan_walk(const Shape& shape, std::span<const Shape* const> given, Strides* strides, bool reorder) {
  std::array<int, kMaxAxes> order{};
  int count = 0;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (shape[axis] == 1) continue;
    int place = count++;
    for (; reorder && place > 0 && std::abs((*given[0])[order[place - 1]]) > std::abs((*given[0])[axis]); --place)
      order[place] = order[place - 1];
    order[place] = axis;
  }
  Axes axes{.count = shape.count(), .sizes = {1}, .rank = 0};
  std::fill_n(strides, given.size(), Strides{});
  for (const int axis : std::span(order).first(count)) {
    bool merges = axes.rank > 0;
    for (size_t i = 0; merges && i < given.size(); ++i)
      merges = given[i] == nullptr || (*given[i])[axis] == strides[i].of[axes.rank - 1] * axes.sizes[axes.rank - 1];
    if (merges) {
      axes.sizes[axes.rank - 1] *= shape[axis];
      continue;
    }
    for (size_t i = 0; i < given.size(); ++i) strides[i].of[axes.rank] = given[i] ? (*given[i])[axis] : 0;
    axes.sizes[axes.rank++] = shape[axis];
  }
  axes.rank = std::max(axes.rank, 1);
  return axes;
}

}  // namespace anywarp::arrays
