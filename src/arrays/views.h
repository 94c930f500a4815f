// Shapes and strides, as NumPy treats them.
#pragma once

#include <optional>
#include <span>

#include "kernels/shared/array_arguments.h"
#include "tensor/tensor.h"

namespace anywarp::arrays {

// Axes [first, end) of a shape, or two shapes in a row.
Shape part_of(const Shape& shape, int first, int end);
Shape joined(Shape first, const Shape& second);

// A negative one counts from the last.
int checked_axis(int64_t axis, int rank);

Shape broadcast_shapes(const Shape& a, const Shape& b);
Tensor broadcast_to(const Tensor& array, const Shape& shape);
Tensor last_axes_swapped(const Tensor& array);

// With a size of -1 worked out, so that it has `count` elements.
Shape resolved(Shape shape, int64_t count);

// Nothing if no strides can express that shape.
std::optional<Tensor> reshaped_view(const Tensor& array, const Shape& shape);

// The offsets, from the first element, of the lowest element and of one past the highest.
struct Extent {
  int64_t begin = 0;
  int64_t end = 0;
};
Extent extent_of(const Shape& shape, const Shape& strides);

// Tensor::restride, for a caller's numbers.
Tensor checked_view(const Tensor& array, int64_t first, const Shape& shape, const Shape& strides);

// The element of `dtype` at that address of the array's memory, as an array with no axes. Other views can start there.
Tensor element_at(const Tensor& array, DType dtype, void* address, bool read_only);

// A dense array over memory that something else keeps alive.
Tensor view_of_memory(Device& device, const void* data, DType dtype, const Shape& shape);

bool may_overlap(const Tensor& a, const Tensor& b);
void check_writable(const Tensor& array);

// The fewest axes that visit `shape` in several arrays at once; `strides` receives their strides, with zeros for a null
// one. If `reorder`, the axes are sorted so that the first array is walked through in the order of its memory.
Axes plan_walk(const Shape& shape, std::span<const Shape* const> given, Strides* strides, bool reorder);

inline Elements elements_of(const Tensor& array) {
  return {.data = array.data(), .type = static_cast<int>(array.dtype())};
}

}  // namespace anywarp::arrays
