#include "arrays/model_ops.h"

#include "arrays/elementwise.h"
#include "arrays/generate.h"
#include "arrays/indexing.h"
#include "arrays/launch.h"
#include "arrays/map.h"
#include "arrays/product.h"
#include "arrays/reduce.h"
#include "ops/attention/rope.h"
#include "ops/rows/elementwise.h"
#include "ops/rows/rms_norm.h"

namespace anywarp::arrays {
namespace {

constexpr int64_t kScoresAtOnce = 32 << 20;

void check_shape(std::string_view name, const Tensor& array, const Shape& shape) {
  require(array.shape() == shape, "{} has shape {}, but {} is needed.", name, array.shape(), shape);
}

void check_floats(std::string_view name, const Tensor& array, const Shape& shape) {
  ops::check_float(name, array, array.shape().rank());
  check_shape(name, array, shape);
}

int64_t last_size(std::string_view name, const Tensor& array) {
  require(array.shape().rank() > 0, "{} is a single number, but at least one axis is needed.", name);
  return array.size(array.shape().rank() - 1);
}

Shape leading(const Tensor& array) { return part_of(array.shape(), 0, array.shape().rank() - 1); }

// Calls op(workspace, result, inputs) with what the engine's ops take: dense operands of one type, which on the CPU is
// float32. They then need no scratch. The inputs have the shape of `out`.
template <class Op>
void run_engine_op(const Tensor& out, std::vector<Tensor> inputs, const Op& op) {
  check_writable(out);
  if (out.count() == 0) return;
  DType dtype = out.device().is_gpu() ? out.dtype() : DType::kFloat32;
  for (const Tensor& input : inputs) dtype = promote(dtype, input.dtype());
  bool direct = out.dtype() == dtype && out.contiguous() && out.aligned(ops::kVectorBytes);
  for (Tensor& input : inputs) {
    input = as_dense(input, dtype);
    direct = direct && !may_overlap(input, out);
  }
  const Tensor result = direct ? out : empty(dtype, out.shape());
  Workspace none(out.device());
  op(none, result, inputs);
  copy(out, result);
}

// float32 [tokens, size]: cosines, then sines. Checkpoints were trained with angles that are quotients in float32, and
// a product with the reciprocal differs enough to show. So does the last bit of pow, hence the device's own, which is
// what PyTorch uses there.
Tensor rotary_table(const Tensor& positions, int64_t size, float theta) {
  const int64_t half = size / 2;
  const Tensor steps = empty(DType::kFloat32, {half});
  fill_range(steps, int64_t{0}, int64_t{2});
  const Tensor divisors = apply("pow", {double{theta}, apply("divide", {steps, size})});
  const Tensor angles = apply("divide", {reshape(as_type(positions, DType::kFloat32), {-1, 1}), divisors});
  Tensor table = empty(DType::kFloat32, {positions.count(), size});
  apply("cos", {angles}, table.slice(1, 0, half));
  apply("sin", {angles}, table.slice(1, half, half));
  return table;
}

Tensor counting_from(int64_t first, const Shape& shape) {
  Tensor numbers = empty(DType::kInt64, shape);
  fill_range(numbers, first, 1);
  return numbers;
}

// [tokens, heads, size] as [groups, heads of a group, tokens, size].
Tensor by_group(const Tensor& array, int64_t groups) {
  return reshape(array, {array.size(0), groups, array.size(1) / groups, array.size(2)}).permute({1, 2, 0, 3});
}

// For queries that are the last of the tokens that k and v hold. All are by_group().
Tensor attend(const Tensor& q, const Tensor& k, const Tensor& v, float scale) {
  const int64_t queries = q.size(2);
  const int64_t keys = k.size(2);
  const Tensor scores = matmul(q, last_axes_swapped(k), true);
  apply("multiply", {scores, scale}, scores);
  const Tensor seen = apply("less_equal", {counting_from(0, {keys}), counting_from(keys - queries, {queries, 1})});
  apply("where", {seen, scores, -INFINITY}, scores);
  apply("subtract", {scores, reduce("max", scores, {-1}, true)}, scores);
  apply("exp", {scores}, scores);
  return apply("divide", {matmul(scores, v), reduce("sum", scores, {-1}, true)});
}

}  // namespace

void add(const Tensor& out, const Tensor& a, const Tensor& b) {
  for (const Tensor* operand : {&a, &b}) check_shape("An operand of add", *operand, out.shape());
  apply("add", {a, b}, out);
}

void argmax(const Tensor& index, const Tensor& value, const Tensor& x) {
  last_size("The input of argmax", x);
  require(index.dtype() == DType::kInt64 || index.dtype() == DType::kInt32,
          "The index of argmax is {}, but int64 or int32 is needed.", index.dtype());
  for (const Tensor* result : {&index, &value}) {
    require(!*result || result->count() == leading(x).count(), "A result of argmax has shape {}, but {} is needed.",
            result->shape(), leading(x));
    if (*result) check_writable(*result);
  }
  const Tensor places = reduce("argmax", x, {-1});
  if (value) copy(value, reduce("max", x, {-1}).reshape(value.shape()));
  copy(index, places.reshape(index.shape()));
}

void embedding(const Tensor& out, const Tensor& index, const Tensor& weight) {
  require(weight.shape().rank() == 2, "The table of embedding has shape {}, but 2 axes are needed.", weight.shape());
  check_shape("The result of embedding", out, joined(index.shape(), {weight.size(1)}));
  copy(out, take(weight, {&index, 1}, /*from_end=*/false));
}

void linear(const Tensor& out, const Tensor& x, const Tensor& weight, const Tensor& bias) {
  ops::check_float("The weight of linear", weight, 2);
  last_size("The input of linear", x);
  check_floats("The input of linear", x, joined(leading(x), {weight.size(1)}));
  check_floats("The result of linear", out, joined(leading(x), {weight.size(0)}));
  if (bias) check_floats("The bias of linear", bias, {weight.size(0)});
  const Tensor sums = matmul(x, last_axes_swapped(weight), true);
  bias ? map(kAdd, DType::kFloat32, out, {sums, bias}) : copy(out, sums);
}

void rms_norm(const Tensor& out, const Tensor& x, const Tensor& weight, float eps) {
  check_floats("The input of rms_norm", x, x.shape());
  const int64_t cols = last_size("The input of rms_norm", x);
  check_floats("The result of rms_norm", out, x.shape());
  check_floats("The weight of rms_norm", weight, {cols});
  require(eps >= 0, "eps is {}. Use 0 or more.", eps);
  run_engine_op(out, {x}, [&](Workspace& workspace, const Tensor& result, const std::vector<Tensor>& inputs) {
    const Shape rows = {x.count() / cols, cols};
    ops::rms_norm(workspace, result.reshape(rows), inputs[0].reshape(rows), {as_dense(weight, DType::kFloat32), eps});
  });
}

void rope(const Tensor& out, const Tensor& x, const Tensor& positions, float theta) {
  ops::check_float("The input of rope", x, 3);
  check_floats("The result of rope", out, x.shape());
  check_shape("The list of positions", positions, {x.size(0)});
  const Kind kind = kind_of(positions.dtype());
  require(kind == Kind::kSigned || kind == Kind::kUnsigned, "The positions are {}, but integers are needed.",
          positions.dtype());
  require(x.size(2) % 2 == 0, "rope needs an even head size, not {}.", x.size(2));
  require(theta > 0, "theta is {}. Use a number above 0.", theta);
  run_engine_op(out, {x}, [&](Workspace& workspace, const Tensor& result, const std::vector<Tensor>& inputs) {
    ops::rope(workspace, result, inputs[0], rotary_table(positions, x.size(2), theta));
  });
}

// The engine's own attention reads a paged cache, which these arrays are not. So this one is made of products, for as
// many queries at a time as keeps their scores small.
void self_attention(const Tensor& out, const Tensor& q, const Tensor& k, const Tensor& v, float scale) {
  for (const Tensor* operand : {&q, &k, &v}) ops::check_float("An operand of self_attention", *operand, 3);
  const int64_t queries = q.size(0);
  const int64_t keys = k.size(0);
  const int64_t groups = k.size(1);
  check_shape("k", k, {keys, groups, q.size(2)});
  check_shape("v", v, {keys, groups, v.size(2)});
  check_floats("The result of self_attention", out, {queries, q.size(1), v.size(2)});
  require(groups > 0 && q.size(1) % groups == 0, "{} query heads cannot share {} heads of k and v evenly.", q.size(1),
          groups);
  require(queries <= keys, "There are {} queries but only {} keys. The queries must be the last of those tokens.",
          queries, keys);
  if (out.count() == 0) return;
  const Tensor all_keys = as_dense(by_group(k, groups), k.dtype());
  const Tensor values = by_group(v, groups);
  const Tensor result = empty(DType::kFloat32, out.shape());
  const int64_t step = std::max<int64_t>(1, kScoresAtOnce / keys / q.size(1));
  for (int64_t first = 0; first < queries; first += step) {
    const int64_t count = std::min(step, queries - first);
    const int64_t seen = keys - queries + first + count;
    copy(by_group(result.rows(first, count), groups),
         attend(by_group(q.rows(first, count), groups), all_keys.slice(2, 0, seen), values.slice(2, 0, seen), scale));
  }
  copy(out, result);
}

void swiglu(const Tensor& out, const Tensor& gate, const Tensor& up) {
  for (const Tensor* operand : {&out, &gate, &up}) check_floats("An operand of swiglu", *operand, gate.shape());
  run_engine_op(out, {gate, up}, [](Workspace& workspace, const Tensor& result, const std::vector<Tensor>& inputs) {
    ops::swiglu(workspace, result, inputs[0], inputs[1]);
  });
}

}  // namespace anywarp::arrays
