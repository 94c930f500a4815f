// The types of elements: their kinds, NumPy's rules for mixing them, and plain numbers among arrays.
#pragma once

#include <span>
#include <variant>

#include "arrays/array_device.h"
#include "core/error.h"
#include "kernels/shared/array_arguments.h"

namespace anywarp::arrays {

// A value may be stored in a type of its own kind, or of a later one.
enum class Kind { kBool, kUnsigned, kSigned, kReal };

Kind kind_of(DType dtype);
DType signed_type(int64_t bytes);

DType promote(DType a, DType b);

// What a kernel computes in, for values of `dtype`: float32, float64, int64 or uint64.
DType work_type(DType dtype);

// Calls visit(Work{}).
template <class Visit>
auto with_work(DType work, const Visit& visit) {
  if (work == DType::kFloat32) return visit(float{});
  if (work == DType::kFloat64) return visit(double{});
  return work == DType::kUInt64 ? visit(ULong{}) : visit(Long{});
}

template <class Work>
ULong bits_of(Work value) {
  return std::bit_cast<std::conditional_t<sizeof value == 4, uint32_t, uint64_t>>(value);
}

// As Python's numbers are in NumPy 2: it has a kind, but takes its width from the arrays beside it.
class Number {
 public:
  template <class T>
  requires std::is_arithmetic_v<T> Number(T value)  // NOLINT(google-explicit-constructor): numbers stand among operands
      : value_(static_cast<long double>(value)),
        kind_(std::is_same_v<T, bool> ? Kind::kBool
              : std::is_integral_v<T> ? Kind::kSigned
                                      : Kind::kReal) {}

  Kind kind() const { return kind_; }
  long double value() const { return value_; }
  bool fits(DType dtype) const;

  // The bytes of an element of `dtype`. Throws if that is an integer type that cannot hold it.
  ULong stored_as(DType dtype) const;

  // Rounded to `dtype`, as the bytes of `work`.
  ULong computed_as(DType dtype, DType work) const;

 private:
  long double value_;  // holds every 64-bit integer
  Kind kind_;
};

using Operand = std::variant<Tensor, Number>;

DType common_type(std::span<const Operand> operands);

}  // namespace anywarp::arrays
