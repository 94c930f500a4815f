// What each lane of a vector instruction computes, apart from where its operands come from.
#pragma once

#include <utility>

#include "wave.h"

namespace amd_emulator {

// As the type of an operand. A function gets and gives it as a double, so that its result is rounded once.
struct Half {};

template <class T>
constexpr Type type_of() {
  if constexpr (std::is_same_v<T, Half>) return {16, true};
  if constexpr (std::is_same_v<T, bool>) return {1};
  return {8 * sizeof(T), std::is_floating_point_v<T>, std::is_signed_v<T>};
}

using SourceRows = std::array<const Row*, 3>;

struct LaneFunction {
  Type result;
  std::vector<Type> sources;
  void (*run)(const SourceRows& sources, Row* result, int lanes) = nullptr;
  bool accumulates = false;  // the last source is the destination, and is not written out

  // For one lane's values, with a result of at most 32 bits.
  u32 once(const std::array<u64, 3>& values) const;
};

// By an instruction's name without "v_". "NAME clamp" saturates, and "NAME carry" gives NAME's second result.
const LaneFunction* find_lane_function(const std::string& name);

// True for the lanes in which `order` gives one of the bits `accepted`.
struct Comparison {
  const LaneFunction* order;
  u32 accepted;
};
// By a name such as "lt_f32" or "class_f16".
std::optional<Comparison> find_comparison(const std::string& name);

class LaneFunctions {
 public:
  // `Function` is a lambda without captures.
  template <class Result, class... Sources, class Function>
  void add(const std::string& name, Function /*function*/) {
    by_name_[name] = {type_of<Result>(), {type_of<Sources>()...}, [](const SourceRows& in, Row* out, int lanes) {
                        run<Function, Result, Sources...>(in, out, lanes, std::index_sequence_for<Sources...>());
                      }};
  }
  void add_alias(const std::string& name, const std::string& of) { by_name_[name] = by_name_.at(of); }
  void add_accumulating(const std::string& name, const std::string& of) {
    add_alias(name, of);
    by_name_[name].accumulates = true;
  }

  const LaneFunction* find(const std::string& name) const {
    const auto found = by_name_.find(name);
    return found == by_name_.end() ? nullptr : &found->second;
  }

 private:
  template <class T>
  static auto load(const Row* rows, int lane) {
    if constexpr (std::is_same_v<T, Half>) {
      return double{from_half(rows[0][lane])};
    } else if constexpr (sizeof(T) == 8) {
      return std::bit_cast<T>(rows[0][lane] | u64{rows[1][lane]} << 32);
    } else if constexpr (sizeof(T) == 4) {
      return std::bit_cast<T>(rows[0][lane]);
    } else {
      return static_cast<T>(rows[0][lane]);
    }
  }

  template <class T, class Value>
  static void store(Row* rows, int lane, Value value) {
    if constexpr (std::is_same_v<T, Half>) {
      rows[0][lane] = to_half(value);
    } else if constexpr (sizeof(T) == 8) {
      const auto bits = std::bit_cast<u64>(static_cast<T>(value));
      rows[0][lane] = static_cast<u32>(bits);
      rows[1][lane] = bits >> 32;
    } else if constexpr (sizeof(T) == 4) {
      rows[0][lane] = std::bit_cast<u32>(static_cast<T>(value));
    } else {
      rows[0][lane] = static_cast<u16>(value);
    }
  }

  template <class Function, class Result, class... Sources, size_t... kIndex>
  static void run(const SourceRows in, Row* out, int lanes, std::index_sequence<kIndex...> /*indices*/) {
#pragma omp simd
    for (int lane = 0; lane < lanes; ++lane) store<Result>(out, lane, Function()(load<Sources>(in[kIndex], lane)...));
  }

  std::map<std::string, LaneFunction> by_name_;
};

void add_integer_functions(LaneFunctions& table);
void add_float_functions(LaneFunctions& table);

// Minimum, maximum, median and order, for a type whose names end in `suffix`.
template <class T>
void add_ordering(LaneFunctions& table, const std::string& suffix) {
  table.add<u32, T, T>("order" + suffix, [](auto a, auto b) { return order_of(a, b); });
  table.add<T, T, T>("min" + suffix, [](auto a, auto b) { return smaller(a, b); });
  table.add<T, T, T>("max" + suffix, [](auto a, auto b) { return larger(a, b); });
  if constexpr (sizeof(T) < 8) {
    table.add<T, T, T, T>("min3" + suffix, [](auto a, auto b, auto c) { return smaller(smaller(a, b), c); });
    table.add<T, T, T, T>("max3" + suffix, [](auto a, auto b, auto c) { return larger(larger(a, b), c); });
    table.add<T, T, T, T>("minmax" + suffix, [](auto a, auto b, auto c) { return larger(smaller(a, b), c); });
    table.add<T, T, T, T>("maxmin" + suffix, [](auto a, auto b, auto c) { return smaller(larger(a, b), c); });
    table.add<T, T, T, T>("med3" + suffix, [](auto a, auto b, auto c) {
      if (order_of(a, b) == kUnordered || order_of(b, c) == kUnordered) return smaller(smaller(a, b), c);
      return larger(smaller(a, b), smaller(larger(a, b), c));
    });
  }
}

}  // namespace amd_emulator
