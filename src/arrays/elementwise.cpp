#include "arrays/elementwise.h"

#include <unordered_map>

#include "arrays/map.h"
#include "arrays/reduce.h"
#include "arrays/views.h"

namespace anywarp::arrays {
namespace {

// What a function makes of its operands' common type.
enum class Rule {
  kKeeps,
  kNumeric,  // takes no bools
  kCounts,   // bools become int8
  kRounds,   // bools become float16
  kReal,     // integers become the least float type that holds them
  kDivides,  // integers become float64
  kFloatsOnly,
  kCompares,
  kTests,  // gives bools too
  kBitwise,
  kShifts,
};

struct Definition {
  Function function;
  size_t operands;
  Rule rule;
};

const Definition& definition_of(std::string_view name) {
  using enum Rule;
  // clang-format off
  static const auto* const definitions = new std::unordered_map<std::string_view, Definition>{
      {"positive", {kCopy, 1, kNumeric}}, {"negative", {kNegative, 1, kNumeric}}, {"sign", {kSign, 1, kNumeric}},
      {"abs", {kAbs, 1, kKeeps}}, {"square", {kSquare, 1, kCounts}}, {"floor", {kFloor, 1, kKeeps}},
      {"ceil", {kCeil, 1, kKeeps}}, {"trunc", {kTrunc, 1, kKeeps}}, {"round", {kRound, 1, kRounds}},
      {"add", {kAdd, 2, kKeeps}}, {"subtract", {kSubtract, 2, kNumeric}}, {"multiply", {kMultiply, 2, kKeeps}},
      {"divide", {kDivide, 2, kDivides}}, {"floor_divide", {kFloorDivide, 2, kCounts}},
      {"remainder", {kRemainder, 2, kCounts}}, {"pow", {kPow, 2, kCounts}}, {"maximum", {kMaximum, 2, kKeeps}},
      {"minimum", {kMinimum, 2, kKeeps}}, {"clip", {kClip, 3, kKeeps}}, {"where", {kWhere, 3, kKeeps}},
      {"equal", {kEqual, 2, kCompares}}, {"not_equal", {kNotEqual, 2, kCompares}}, {"less", {kLess, 2, kCompares}},
      {"less_equal", {kLessEqual, 2, kCompares}}, {"greater", {kGreater, 2, kCompares}},
      {"greater_equal", {kGreaterEqual, 2, kCompares}},
      {"isnan", {kIsNan, 1, kTests}}, {"isinf", {kIsInf, 1, kTests}}, {"isfinite", {kIsFinite, 1, kTests}},
      {"logical_not", {kLogicalNot, 1, kTests}}, {"logical_and", {kLogicalAnd, 2, kTests}},
      {"logical_or", {kLogicalOr, 2, kTests}}, {"logical_xor", {kLogicalXor, 2, kTests}},
      {"bitwise_invert", {kInvert, 1, kBitwise}}, {"bitwise_and", {kAnd, 2, kBitwise}},
      {"bitwise_or", {kOr, 2, kBitwise}}, {"bitwise_xor", {kXor, 2, kBitwise}},
      {"bitwise_left_shift", {kLeftShift, 2, kShifts}}, {"bitwise_right_shift", {kRightShift, 2, kShifts}},
      {"reciprocal", {kReciprocal, 1, kFloatsOnly}}, {"sqrt", {kSqrt, 1, kReal}}, {"exp", {kExp, 1, kReal}},
      {"exp2", {kExp2, 1, kReal}}, {"expm1", {kExpm1, 1, kReal}}, {"log", {kLog, 1, kReal}},
      {"log2", {kLog2, 1, kReal}}, {"log10", {kLog10, 1, kReal}}, {"log1p", {kLog1p, 1, kReal}},
      {"sin", {kSin, 1, kReal}}, {"cos", {kCos, 1, kReal}}, {"tan", {kTan, 1, kReal}}, {"asin", {kAsin, 1, kReal}},
      {"acos", {kAcos, 1, kReal}}, {"atan", {kAtan, 1, kReal}}, {"sinh", {kSinh, 1, kReal}},
      {"cosh", {kCosh, 1, kReal}}, {"tanh", {kTanh, 1, kReal}}, {"asinh", {kAsinh, 1, kReal}},
      {"acosh", {kAcosh, 1, kReal}}, {"atanh", {kAtanh, 1, kReal}}, {"erf", {kErf, 1, kReal}},
      {"atan2", {kAtan2, 2, kReal}}, {"hypot", {kHypot, 2, kReal}}, {"copysign", {kCopysign, 2, kReal}}};
  // clang-format on
  const auto found = definitions->find(name);
  require(found != definitions->end(), "There is no elementwise function called '{}'.", name);
  return found->second;
}

// Each array by itself finds the least float type that holds it: int8 with uint8 is float16.
DType least_real(std::span<const Operand> operands) {
  std::optional<DType> least;
  for (const Operand& operand : operands) {
    if (const Tensor* array = std::get_if<Tensor>(&operand))
      least = promote(least.value_or(DType::kFloat16), array->dtype());
  }
  return least.value_or(DType::kFloat16);
}

// The type whose values the function works on.
DType operand_type(std::string_view name, Rule rule, std::span<const Operand> operands) {
  const DType common = common_type(operands);
  const bool real = kind_of(common) == Kind::kReal;
  require(rule != Rule::kNumeric || common != DType::kBool,
          "{} does not take bools. Use a logical function, or convert them to integers.", name);
  require((rule != Rule::kBitwise && rule != Rule::kShifts) || !real, "{} takes integers and bools, not {}.", name,
          common);
  require(rule != Rule::kFloatsOnly || real, "{} takes floats, not {}. Write 1 / x, or 1 // x.", name, common);
  if (rule == Rule::kReal && !real) return common == DType::kInt64 ? DType::kFloat64 : least_real(operands);
  if (rule == Rule::kRounds && common == DType::kBool) return DType::kFloat16;
  if (rule == Rule::kDivides && !real) return DType::kFloat64;
  return (rule == Rule::kCounts || rule == Rule::kShifts) && common == DType::kBool ? DType::kInt8 : common;
}

// A number beyond an integer type is on one side of all its values, so comparing it with zero gives the answer.
void settle_comparison(std::vector<Operand>& operands, DType& dtype) {
  for (size_t i = 0; i < 2; ++i) {
    const Number* number = std::get_if<Number>(&operands[i]);
    if (number == nullptr || number->fits(dtype)) continue;
    operands[i] = number->value() < 0 ? -1 : 1;
    operands[1 - i] = 0;
    dtype = DType::kInt64;
  }
}

// Which operand is signed, if the other is uint64. No type holds both, and float64 would round them.
std::optional<size_t> signed_beside_uint64(std::span<const Operand> operands) {
  for (size_t i = 0; i < 2; ++i) {
    const Tensor* own = std::get_if<Tensor>(&operands[i]);
    const Tensor* other = std::get_if<Tensor>(&operands[1 - i]);
    if (own && other && kind_of(own->dtype()) == Kind::kSigned && other->dtype() == DType::kUInt64) return i;
  }
  return std::nullopt;
}

// A negative value is below every unsigned one. The others are compared as uint64.
void compare_across_signs(Function function, const Tensor& out, const std::vector<Operand>& operands, size_t side) {
  const auto& values = std::get<Tensor>(operands[side]);
  const Tensor negative = empty(DType::kBool, values.shape());
  map(kLess, values.dtype(), negative, {values, 0});
  map(function, DType::kUInt64, out, operands);
  const bool verdict = evaluate<Long>(function, side == 0 ? -1 : 0, side == 0 ? 0 : -1) != 0;
  map(kWhere, DType::kBool, out, {negative, verdict, out});
}

// For an array, this waits for the device.
bool has_negative(const Operand& integers) {
  const Tensor* array = std::get_if<Tensor>(&integers);
  if (array == nullptr) return std::get<Number>(integers).value() < 0;
  if (kind_of(array->dtype()) != Kind::kSigned || array->count() == 0) return false;
  int64_t least = 0;
  as_type(reduce("min", reshape(*array, {-1}), {0}), DType::kInt64).download(&least);
  return least < 0;
}

}  // namespace

Tensor apply(std::string_view name, std::vector<Operand> operands, const Tensor& out) {
  auto [function, count, rule] = definition_of(name);
  require(operands.size() == count, "{} takes {} operands, not {}.", name, count, operands.size());
  Shape shape;
  for (const Operand& operand : operands) {
    if (const Tensor* array = std::get_if<Tensor>(&operand)) shape = broadcast_shapes(shape, array->shape());
  }
  if (function == kWhere) {
    const Tensor* condition = std::get_if<Tensor>(operands.data());
    operands[0] = condition ? Operand(as_type(*condition, DType::kBool)) : std::get<Number>(operands[0]).value() != 0;
  }
  // Only whether a number is zero counts here, and an array's type might round it to zero.
  for (Operand& operand : operands) {
    const Number* number = std::get_if<Number>(&operand);
    if (number != nullptr && function >= kLogicalAnd && function <= kLogicalXor) operand = number->value() != 0;
  }
  DType dtype = operand_type(name, rule, operands);
  const DType result_dtype = rule == Rule::kCompares || rule == Rule::kTests ? DType::kBool : dtype;
  if (rule == Rule::kCompares) settle_comparison(operands, dtype);
  if (function == kInvert && dtype == DType::kBool) function = kLogicalNot;
  if (function == kPow) {
    require(kind_of(dtype) == Kind::kReal || !has_negative(operands[1]),
            "Integers have no negative powers. Convert them to a float type first.");
    const Number* exponent = std::get_if<Number>(&operands[1]);
    if (exponent != nullptr && exponent->value() == 2) function = kSquare;
    if (exponent != nullptr && exponent->value() == 0.5) function = kSqrt;  // as NumPy: they differ at -0 and -inf
  }

  require(!out || kind_of(out.dtype()) >= kind_of(result_dtype),
          "{} gives {}, which an array of {} cannot hold. Assign the result, or convert it with astype.", name,
          result_dtype, out.dtype());
  const Tensor result = out && out.dtype() == result_dtype ? out : empty(result_dtype, shape);
  require(!out || broadcast_shapes(shape, out.shape()) == out.shape(), "{} gives the shape {}, but `out` has {}.", name,
          shape, out.shape());
  if (const auto side = rule == Rule::kCompares ? signed_beside_uint64(operands) : std::nullopt) {
    compare_across_signs(function, result, operands, *side);
  } else {
    map(function, dtype, result, std::move(operands));
  }
  if (out && out.dtype() != result_dtype) copy(out, result);
  return out ? out : result;
}

}  // namespace anywarp::arrays
