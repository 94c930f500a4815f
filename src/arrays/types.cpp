#include "arrays/types.h"

#include <algorithm>
#include <iomanip>

namespace anywarp::arrays {
namespace {

static_assert(static_cast<int>(DType::kFloat64) == kF64 && static_cast<int>(DType::kBool) == kBoolean);
static_assert(Shape::kMaxRank == kMaxAxes);

}  // namespace

Kind kind_of(DType dtype) {
  if (is_float(dtype) || dtype == DType::kFloat64) return Kind::kReal;
  if (dtype == DType::kBool) return Kind::kBool;
  return dtype >= DType::kUInt8 ? Kind::kUnsigned : Kind::kSigned;
}

DType signed_type(int64_t bytes) {
  if (bytes <= 2) return bytes == 1 ? DType::kInt8 : DType::kInt16;
  return bytes == 4 ? DType::kInt32 : DType::kInt64;
}

DType promote(DType a, DType b) {
  if (kind_of(a) > kind_of(b) || (kind_of(a) == kind_of(b) && size_of(a) > size_of(b))) std::swap(a, b);
  if (a == b || a == DType::kBool || size_of(b) > size_of(a) || b == DType::kFloat64) return b;
  // b cannot hold all of a, but twice a's width can.
  if (kind_of(b) == Kind::kReal) return size_of(a) == 2 ? DType::kFloat32 : DType::kFloat64;
  return size_of(a) == 8 ? DType::kFloat64 : signed_type(2 * size_of(a));
}

DType work_type(DType dtype) {
  if (is_float(dtype)) return DType::kFloat32;
  return dtype == DType::kFloat64 || dtype == DType::kUInt64 ? dtype : DType::kInt64;
}

bool Number::fits(DType dtype) const {
  const Kind kind = kind_of(dtype);
  if (kind == Kind::kReal || kind == Kind::kBool) return true;
  const long double end = std::ldexp(1.0L, static_cast<int>(8 * size_of(dtype)) - (kind == Kind::kSigned ? 1 : 0));
  return value_ < end && std::trunc(value_) >= (kind == Kind::kSigned ? -end : 0);
}

ULong Number::stored_as(DType dtype) const {
  if (!fits(dtype))
    throw Error(Status::kInvalidArgument, "{} is out of range for {}. Convert the array to a type that holds it.",
                format("{}{}", std::setprecision(20), value_), dtype);
  if (dtype == DType::kBool) return value_ != 0 ? 1 : 0;
  if (dtype == DType::kFloat64) return bits_of(static_cast<double>(value_));
  if (dtype == DType::kFloat32) return bits_of(static_cast<float>(static_cast<double>(value_)));  // as NumPy
  if (!is_float(dtype)) return cast_number<ULong>(value_);
  ULong bits = 0;
  store_float(&bits, dtype, 0, to_single(static_cast<double>(value_)));
  return bits;
}

ULong Number::computed_as(DType dtype, DType work) const {
  const ULong bits = stored_as(dtype);
  return work == DType::kFloat32 && is_float(dtype) ? bits_of(load_float(&bits, dtype, 0)) : bits;
}

DType common_type(std::span<const Operand> operands) {
  DType common = DType::kBool;
  Kind numbers = Kind::kBool;
  // A float type goes first, or int8 and uint8 would meet as int16, which float16 does not hold.
  for (const Operand& operand : operands) {
    const Tensor* array = std::get_if<Tensor>(&operand);
    if (array != nullptr && kind_of(array->dtype()) == Kind::kReal) common = array->dtype();
  }
  for (const Operand& operand : operands) {
    if (const Tensor* array = std::get_if<Tensor>(&operand)) {
      common = promote(common, array->dtype());
    } else {
      numbers = std::max(numbers, std::get<Number>(operand).kind());
    }
  }
  if (numbers == Kind::kReal && kind_of(common) != Kind::kReal) return DType::kFloat64;
  return numbers == Kind::kSigned && common == DType::kBool ? DType::kInt64 : common;
}

}  // namespace anywarp::arrays
