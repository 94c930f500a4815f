// The arrays of array.h, and the work on them.
#include "arrays/dlpack.h"
#include "arrays/elementwise.h"
#include "arrays/generate.h"
#include "arrays/indexing.h"
#include "arrays/map.h"
#include "arrays/model_ops.h"
#include "arrays/product.h"
#include "arrays/reduce.h"
#include "arrays/transfer.h"
#include "arrays/views.h"
#include "capi/array_handles.h"

namespace anywarp {
namespace {

using arrays::ArrayDevice;

static_assert(static_cast<int>(DType::kBool) == AW_BOOL && static_cast<int>(DType::kInt8) == AW_INT8);
static_assert(Shape::kMaxRank == AW_MAX_RANK);

Shape shape_from(const int64_t* numbers, size_t count, std::string_view name) {
  Shape shape;
  for (const int64_t number : given_array(numbers, count, name)) shape.push_back(number);
  return shape;
}

DType dtype_from(aw_dtype dtype) {
  require(static_cast<unsigned>(dtype) < kDTypes, "There is no aw_dtype {}.", dtype);
  return static_cast<DType>(dtype);
}

arrays::Number number_from(const aw_operand* operand) {
  switch (given(operand, "number")->kind) {
    case AW_OPERAND_BOOL: return operand->value.integer != 0;
    case AW_OPERAND_INTEGER: return operand->value.integer;
    case AW_OPERAND_UNSIGNED: return operand->value.unsigned_integer;
    case AW_OPERAND_REAL: return operand->value.real;
    default: throw Error(Status::kInvalidArgument, "An operand is of kind {}, but a number is needed.", operand->kind);
  }
}

std::vector<arrays::Operand> operands_on(const ArrayDevice& device, std::span<const aw_operand> passed) {
  std::vector<arrays::Operand> operands;
  operands.reserve(passed.size());
  for (const aw_operand& operand : passed) {
    if (operand.kind == AW_OPERAND_ARRAY) {
      operands.emplace_back(tensor_on(device, operand.value.array, "operands"));
    } else {
      operands.emplace_back(number_from(&operand));
    }
  }
  return operands;
}

// The arguments of a call that works on one device, which is that of its first array.
class Arguments {
 public:
  explicit Arguments(const aw_array* first) : device_(given(first, "array")->device), turn_(device_) {}

  const Tensor& operator()(const aw_array* array, std::string_view name) const {
    return tensor_on(device_, array, name);
  }
  Tensor optional(const aw_array* array) const { return array ? tensor_on(device_, array, "") : Tensor(); }

  std::vector<Tensor> list(const aw_array* const* arrays, size_t count) const {
    std::vector<Tensor> tensors;
    for (const aw_array* array : given_array(arrays, count, "indices")) tensors.push_back((*this)(array, "indices"));
    return tensors;
  }

 private:
  ArrayDevice& device_;
  Turn turn_;
};

template <class Call>
aw_status in_turn_of(const aw_array* first, const Call& call) {
  return guarded([&] { call(Arguments(first)); });
}

// For a call whose result is make(the array's tensor).
template <class Make>
aw_status derive(const aw_array* array, aw_array** result, const Make& make) {
  return guarded([&] {
    aw_array*& made = *given(result, "result");
    made = new aw_array{given(array, "array")->device, make(array->tensor)};
  });
}

aw_status export_array(const aw_array* array, int32_t versioned, arrays::Numbers numbers, void** tensor) {
  return guarded([&] {
    void*& made = *given(tensor, "tensor");
    made = arrays::to_dlpack(given(array, "array")->tensor, versioned != 0, numbers);
    array->device.lend(array->tensor.storage().data());
  });
}

aw_status import_tensor(aw_device* device, void* tensor, int32_t versioned, arrays::Numbers numbers, aw_array** array) {
  return guarded([&] {
    aw_array*& made = *given(array, "array");
    made = new aw_array{device_of(device),
                        arrays::from_dlpack(device_of(device), given(tensor, "tensor"), versioned != 0, numbers)};
  });
}

}  // namespace
}  // namespace anywarp

using namespace anywarp;

aw_status aw_array_empty(aw_device* device, aw_dtype dtype, const int64_t* shape, size_t rank, aw_array** array) {
  return guarded([&] {
    aw_array*& made = *given(array, "array");
    const Turn turn(device_of(device));
    made = new aw_array{device_of(device), arrays::empty(dtype_from(dtype), shape_from(shape, rank, "shape"))};
  });
}

aw_status aw_array_borrow(aw_device* device, void* data, size_t bytes, void (*release)(void*), void* context,
                          aw_array** array) {
  return guarded([&] {
    aw_array*& made = *given(array, "array");
    ArrayDevice& owner = device_of(device);
    const int64_t size = arrays::checked_count({static_cast<int64_t>(bytes)});
    auto memory = owner.borrow(static_cast<std::byte*>(size > 0 ? given(data, "data") : data), [=] {
      if (release != nullptr) release(context);
    });
    made = new aw_array{owner,
                        {std::make_shared<Storage>(owner.device(), std::move(memory), size), 0, DType::kUInt8, {size}}};
  });
}

void aw_array_free(aw_array* array) { delete array; }

aw_device* aw_array_device(const aw_array* array) { return handle_of(array->device); }
void* aw_array_data(const aw_array* array) { return array->tensor.data(); }
aw_dtype aw_array_dtype(const aw_array* array) { return static_cast<aw_dtype>(array->tensor.dtype()); }
size_t aw_array_rank(const aw_array* array) { return array->tensor.shape().rank(); }
const int64_t* aw_array_shape(const aw_array* array) { return array->tensor.shape().begin(); }
const int64_t* aw_array_strides(const aw_array* array) { return array->tensor.strides().begin(); }
int32_t aw_array_is_contiguous(const aw_array* array) { return array->tensor.contiguous() ? 1 : 0; }
int32_t aw_array_is_read_only(const aw_array* array) { return array->tensor.storage().read_only() ? 1 : 0; }

aw_status aw_array_reshape(const aw_array* array, const int64_t* shape, size_t rank, int32_t may_copy,
                           aw_array** view) {
  return derive(array, view, [&](const Tensor& tensor) {
    const Shape whole = arrays::resolved(shape_from(shape, rank, "shape"), tensor.count());
    if (std::optional<Tensor> found = arrays::reshaped_view(tensor, whole)) return *found;
    require(may_copy != 0, "An array of shape {} and strides {} has no view of shape {}. Copy it first.",
            tensor.shape(), tensor.strides(), whole);
    const Turn turn(array->device);
    return arrays::reshape(tensor, whole);
  });
}

aw_status aw_array_permute(const aw_array* array, const int64_t* axes, size_t rank, aw_array** view) {
  return derive(array, view, [&](const Tensor& tensor) {
    Shape order;
    for (const int64_t axis : given_array(axes, rank, "axes"))
      order.push_back(arrays::checked_axis(axis, tensor.shape().rank()));
    return tensor.permute(order);
  });
}

aw_status aw_array_slice(const aw_array* array, int32_t axis, int64_t first, int64_t length, int64_t step,
                         aw_array** view) {
  return derive(array, view, [&](const Tensor& tensor) {
    const int chosen = arrays::checked_axis(axis, tensor.shape().rank());
    arrays::checked_count({length});
    arrays::extent_of({length}, {step});
    return tensor.slice(chosen, first, length, length > 1 ? step : 1);
  });
}

aw_status aw_array_broadcast(const aw_array* array, const int64_t* shape, size_t rank, aw_array** view) {
  return derive(array, view,
                [&](const Tensor& tensor) { return arrays::broadcast_to(tensor, shape_from(shape, rank, "shape")); });
}

aw_status aw_array_view(const aw_array* array, int64_t first, const int64_t* shape, const int64_t* strides, size_t rank,
                        aw_array** view) {
  return derive(array, view, [&](const Tensor& tensor) {
    return arrays::checked_view(tensor, first, shape_from(shape, rank, "shape"), shape_from(strides, rank, "strides"));
  });
}

aw_status aw_array_reinterpret(const aw_array* array, aw_dtype dtype, void* first, const int64_t* shape,
                               const int64_t* strides, size_t rank, int32_t read_only, aw_array** view) {
  return derive(array, view, [&](const Tensor& tensor) {
    const Tensor start = arrays::element_at(tensor, dtype_from(dtype), first, read_only != 0);
    return arrays::checked_view(start, 0, shape_from(shape, rank, "shape"), shape_from(strides, rank, "strides"));
  });
}

aw_status aw_array_copy(aw_array* to, const aw_array* from) {
  return guarded([&] {
    if (&given(to, "to")->device != &given(from, "from")->device)
      return arrays::transfer(to->device, to->tensor, from->device, from->tensor);
    const Turn turn(to->device);
    arrays::copy(to->tensor, from->tensor);
  });
}

aw_status aw_array_upload(aw_array* to, const void* from) {
  return guarded([&] {
    if (given(to, "to")->tensor.count() > 0) arrays::upload(to->device, to->tensor, given(from, "from"));
  });
}

aw_status aw_array_download(const aw_array* from, void* to) {
  return guarded([&] {
    if (given(from, "from")->tensor.count() > 0) arrays::download(from->device, from->tensor, given(to, "to"));
  });
}

aw_status aw_array_fill(aw_array* array, const aw_operand* number) {
  return in_turn_of(array, [&](const Arguments&) { arrays::fill(array->tensor, number_from(number)); });
}

aw_status aw_array_fill_range(aw_array* array, const aw_operand* start, const aw_operand* step) {
  return in_turn_of(
      array, [&](const Arguments&) { arrays::fill_range(array->tensor, number_from(start), number_from(step)); });
}

aw_status aw_array_fill_random(aw_array* array, const char* distribution, uint64_t seed, uint64_t first) {
  return in_turn_of(array, [&](const Arguments&) {
    arrays::fill_random(array->tensor, given(distribution, "distribution"), seed, first);
  });
}

aw_status aw_array_result_type(aw_device* device, const aw_operand* operands, size_t count, aw_dtype* dtype) {
  return guarded([&] {
    const Turn turn(device_of(device));
    *given(dtype, "dtype") = static_cast<aw_dtype>(
        arrays::common_type(operands_on(device_of(device), given_array(operands, count, "operands"))));
  });
}

aw_status aw_array_apply(const char* function, const aw_operand* operands, size_t count, aw_array* out,
                         aw_array** result) {
  return guarded([&] {
    const auto passed = given_array(operands, count, "operands");
    const auto array = std::ranges::find(passed, AW_OPERAND_ARRAY, &aw_operand::kind);
    require(out != nullptr || array != passed.end(), "At least one operand must be an array.");
    ArrayDevice& device = out ? out->device : given(array->value.array, "operands")->device;
    if (out == nullptr) given(result, "result");
    const Turn turn(device);
    Tensor made = arrays::apply(given(function, "function"), operands_on(device, passed), out ? out->tensor : Tensor());
    if (out == nullptr) *result = new aw_array{device, std::move(made)};
  });
}

aw_status aw_array_reduce(const char* reduction, const aw_array* array, const int64_t* axes, size_t count,
                          int32_t keepdims, aw_array** result) {
  return derive(array, result, [&](const Tensor& tensor) {
    const Turn turn(array->device);
    return arrays::reduce(given(reduction, "reduction"), tensor, shape_from(axes, count, "axes"), keepdims != 0);
  });
}

aw_status aw_array_matmul(const aw_array* a, const aw_array* b, aw_array** result) {
  return derive(a, result, [&](const Tensor& tensor) {
    const Arguments on(a);
    return arrays::matmul(tensor, on(b, "b"));
  });
}

aw_status aw_array_take(const aw_array* array, const aw_array* const* indices, size_t count, aw_array** result) {
  return derive(array, result, [&](const Tensor& tensor) {
    const Arguments on(array);
    return arrays::take(tensor, on.list(indices, count));
  });
}

aw_status aw_array_put(aw_array* array, const aw_array* const* indices, size_t count, const aw_array* values) {
  return in_turn_of(
      array, [&](const Arguments& on) { arrays::put(array->tensor, on.list(indices, count), on(values, "values")); });
}

aw_status aw_array_to_dlpack(const aw_array* array, int32_t versioned, void** tensor) {
  return export_array(array, versioned, arrays::Numbers::kReal, tensor);
}

aw_status aw_array_from_dlpack(aw_device* device, void* tensor, int32_t versioned, aw_array** array) {
  return import_tensor(device, tensor, versioned, arrays::Numbers::kReal, array);
}

aw_status aw_array_to_complex_dlpack(const aw_array* pairs, int32_t versioned, void** tensor) {
  return export_array(pairs, versioned, arrays::Numbers::kComplex, tensor);
}

aw_status aw_array_from_complex_dlpack(aw_device* device, void* tensor, int32_t versioned, aw_array** pairs) {
  return import_tensor(device, tensor, versioned, arrays::Numbers::kComplex, pairs);
}

aw_status aw_op_add(aw_array* out, const aw_array* a, const aw_array* b) {
  return in_turn_of(out, [&](const Arguments& on) { arrays::add(out->tensor, on(a, "a"), on(b, "b")); });
}

aw_status aw_op_argmax(aw_array* index, aw_array* value, const aw_array* x) {
  return in_turn_of(index, [&](const Arguments& on) { arrays::argmax(index->tensor, on.optional(value), on(x, "x")); });
}

aw_status aw_op_embedding(aw_array* out, const aw_array* index, const aw_array* weight) {
  return in_turn_of(
      out, [&](const Arguments& on) { arrays::embedding(out->tensor, on(index, "index"), on(weight, "weight")); });
}

aw_status aw_op_linear(aw_array* out, const aw_array* x, const aw_array* weight, const aw_array* bias) {
  return in_turn_of(out, [&](const Arguments& on) {
    arrays::linear(out->tensor, on(x, "x"), on(weight, "weight"), on.optional(bias));
  });
}

aw_status aw_op_rms_norm(aw_array* out, const aw_array* x, const aw_array* weight, float eps) {
  return in_turn_of(out,
                    [&](const Arguments& on) { arrays::rms_norm(out->tensor, on(x, "x"), on(weight, "weight"), eps); });
}

aw_status aw_op_rope(aw_array* out, const aw_array* x, const aw_array* positions, float theta) {
  return in_turn_of(
      out, [&](const Arguments& on) { arrays::rope(out->tensor, on(x, "x"), on(positions, "positions"), theta); });
}

aw_status aw_op_self_attention(aw_array* out, const aw_array* q, const aw_array* k, const aw_array* v, float scale) {
  return in_turn_of(out, [&](const Arguments& on) {
    arrays::self_attention(out->tensor, on(q, "q"), on(k, "k"), on(v, "v"), scale);
  });
}

aw_status aw_op_swiglu(aw_array* out, const aw_array* gate, const aw_array* up) {
  return in_turn_of(out, [&](const Arguments& on) { arrays::swiglu(out->tensor, on(gate, "gate"), on(up, "up")); });
}
