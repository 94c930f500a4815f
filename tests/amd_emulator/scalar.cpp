// The scalar unit's arithmetic: one value for the whole wave, and a condition code.
#include "decode.h"
#include "lane_functions.h"

namespace amd_emulator {
namespace {

// What an instruction reads. `d` is its destination as it was.
template <class T>
struct Inputs {
  T a, b, d;
  bool& scc;

  // Most instructions set the condition code if their result is not zero.
  template <class Result>
  Result tested(Result result) const {
    scc = result != 0;
    return result;
  }
  // These set it if the exact result does not fit.
  T checked(i64 exact) const {
    scc = exact != static_cast<T>(exact);
    return static_cast<T>(exact);
  }
  T chosen(bool first) const {
    scc = first;
    return first ? a : b;
  }
  u32 shift() const { return b & (8 * sizeof(T) - 1); }
  T bit() const { return T{1} << (a & (8 * sizeof(T) - 1)); }
};

using ScalarDecoder = std::function<Step(const Instruction&)>;
using ScalarTable = std::map<std::string, ScalarDecoder>;

// Sources of type T give a Result. A 32-bit source of a 64-bit instruction is read as 64 bits, and cut by `function`.
template <class T, class Result = T, class Function>
ScalarDecoder computing(Function function) {
  return [function](const Instruction& instruction) -> Step {
    return [function, d = instruction.operands.at(0).index, a = instruction.operands.at(1),
            b = instruction.operands.back()](Wave& wave) {
      constexpr Type kType = type_of<T>();
      const Inputs<T> inputs{static_cast<T>(wave.scalar(a, kType)), static_cast<T>(wave.scalar(b, kType)),
                             static_cast<T>(wave.pair(d)), wave.scc};
      wave.set_scalar(d, static_cast<Result>(function(inputs)), type_of<Result>().bits);
    };
  };
}

// Each also has forms that combine a source with the lane mask, and save the old mask or the new one.
template <class T>
void add_logic(ScalarTable& table, const std::string& suffix) {
  using Logic = T (*)(T, T);
  const std::map<std::string, Logic> kinds = {
      {"s_and", [](T a, T b) { return a & b; }},       {"s_or", [](T a, T b) { return a | b; }},
      {"s_xor", [](T a, T b) { return a ^ b; }},       {"s_nand", [](T a, T b) { return ~(a & b); }},
      {"s_nor", [](T a, T b) { return ~(a | b); }},    {"s_xnor", [](T a, T b) { return ~(a ^ b); }},
      {"s_and_not0", [](T a, T b) { return ~a & b; }}, {"s_or_not0", [](T a, T b) { return ~a | b; }},
      {"s_and_not1", [](T a, T b) { return a & ~b; }}, {"s_or_not1", [](T a, T b) { return a | ~b; }}};
  for (const auto& kind : kinds) {
    const Logic logic = kind.second;
    table[kind.first + suffix] = computing<T>([logic](auto in) { return in.tested(logic(in.a, in.b)); });
    for (const bool saves_old : {true, false}) {
      const std::string form = (saves_old ? "_saveexec" : "_wrexec") + suffix;
      table[kind.first + form] = [=](const Instruction& instruction) -> Step {
        return [=, d = instruction.operands.at(0).index, a = instruction.operands.at(1)](Wave& wave) {
          const T old = wave.exec();
          const T now = logic(wave.scalar(a, type_of<T>()), old);
          wave.set_mask(kExec, now);
          wave.set_mask(d, saves_old ? old : now);
          wave.scc = now != 0;
        };
      };
    }
  }
}

template <class T>
void add_bit_operations(ScalarTable& table, const std::string& bits) {
  using Signed = std::make_signed_t<T>;
  const auto field = [](auto in) { return in.tested(bit_field(in.a, in.shift(), in.b >> 16 & 0x7f)); };
  add_logic<T>(table, "_b" + bits);
  table["s_mov_b" + bits] = computing<T>([](auto in) { return in.a; });
  table["s_cmov_b" + bits] = computing<T>([](auto in) { return in.scc ? in.a : in.d; });
  table["s_cselect_b" + bits] = computing<T>([](auto in) { return in.scc ? in.a : in.b; });
  table["s_not_b" + bits] = computing<T>([](auto in) { return in.tested(~in.a); });
  table["s_lshl_b" + bits] = computing<T>([](auto in) { return in.tested(in.a << in.shift()); });
  table["s_lshr_b" + bits] = computing<T>([](auto in) { return in.tested(in.a >> in.shift()); });
  table["s_ashr_i" + bits] = computing<Signed>([](auto in) { return in.tested(in.a >> in.shift()); });
  table["s_bfe_u" + bits] = computing<T>(field);
  table["s_bfe_i" + bits] = computing<Signed>(field);
  table["s_bfm_b" + bits] = computing<T>([](auto in) { return (in.bit() - 1) << in.shift(); });
  table["s_brev_b" + bits] = computing<T>([](auto in) { return reverse_bits(in.a); });
  table["s_bitset0_b" + bits] = computing<T>([](auto in) { return in.d & ~in.bit(); });
  table["s_bitset1_b" + bits] = computing<T>([](auto in) { return in.d | in.bit(); });
  table["s_bcnt0_i32_b" + bits] = computing<T, i32>([](auto in) { return in.tested(std::popcount(~in.a)); });
  table["s_bcnt1_i32_b" + bits] = computing<T, i32>([](auto in) { return in.tested(std::popcount(in.a)); });
  table["s_ff0_i32_b" + bits] = computing<T, i32>([](auto in) { return first_one_from_bottom(~in.a); });
  table["s_ctz_i32_b" + bits] = computing<T, i32>([](auto in) { return first_one_from_bottom(in.a); });
  table["s_clz_i32_u" + bits] = computing<T, i32>([](auto in) { return first_one_from_top(in.a); });
  table[bits == "32" ? "s_cls_i32" : "s_cls_i32_i64"] =
      computing<Signed, i32>([](auto in) { return first_unlike_the_sign(in.a); });
  for (const u32 wanted : {0U, 1U}) {
    table[(wanted == 0 ? "s_bitcmp0_b" : "s_bitcmp1_b") + bits] = [wanted](const Instruction& instruction) -> Step {
      return [wanted, a = instruction.operands.at(0), b = instruction.operands.at(1)](Wave& wave) {
        wave.scc = (wave.scalar(a, type_of<T>()) >> (wave.scalar(b) % (8 * sizeof(T))) & 1) == wanted;
      };
    };
  }
}

void add_arithmetic(ScalarTable& table) {
  table["s_add_u32"] = computing<u32>([](auto in) { return in.checked(i64{in.a} + in.b); });
  table["s_sub_u32"] = computing<u32>([](auto in) { return in.checked(i64{in.a} - in.b); });
  table["s_add_i32"] = computing<i32>([](auto in) { return in.checked(i64{in.a} + in.b); });
  table["s_sub_i32"] = computing<i32>([](auto in) { return in.checked(i64{in.a} - in.b); });
  table["s_add_co_ci_u32"] = computing<u32>([](auto in) { return in.checked(i64{in.a} + in.b + in.scc); });
  table["s_sub_co_ci_u32"] = computing<u32>([](auto in) { return in.checked(i64{in.a} - in.b - in.scc); });
  table["s_add_u64"] = computing<u64>([](auto in) { return in.a + in.b; });
  table["s_sub_u64"] = computing<u64>([](auto in) { return in.a - in.b; });
  table["s_mul_u64"] = computing<u64>([](auto in) { return in.a * in.b; });
  table["s_mul_i32"] = computing<u32>([](auto in) { return in.a * in.b; });
  table["s_mul_hi_u32"] = computing<u32>([](auto in) { return u64{in.a} * in.b >> 32; });
  table["s_mul_hi_i32"] = computing<i32>([](auto in) { return i64{in.a} * in.b >> 32; });
  table["s_min_i32"] = computing<i32>([](auto in) { return in.chosen(in.a < in.b); });
  table["s_min_u32"] = computing<u32>([](auto in) { return in.chosen(in.a < in.b); });
  table["s_max_i32"] = computing<i32>([](auto in) { return in.chosen(in.a >= in.b); });
  table["s_max_u32"] = computing<u32>([](auto in) { return in.chosen(in.a >= in.b); });
  table["s_abs_i32"] = computing<i32>([](auto in) { return in.tested(std::abs(i64{in.a})); });
  table["s_absdiff_i32"] =
      computing<u32>([](auto in) { return in.tested(std::abs(i64{static_cast<i32>(in.a - in.b)})); });
  for (const int shift : {1, 2, 3, 4}) {
    table["s_lshl" + std::to_string(shift) + "_add_u32"] =
        computing<u32>([shift](auto in) { return in.checked((i64{in.a} << shift) + in.b); });
  }
  table["s_sext_i32_i8"] = computing<u32>([](auto in) { return sign_extend(in.a, 8); });
  table["s_sext_i32_i16"] = table["s_movk_i32"] = computing<u32>([](auto in) { return sign_extend(in.a, 16); });
  table["s_cmovk_i32"] = computing<i32>([](auto in) { return in.scc ? sign_extend(in.a, 16) : in.d; });
  table["s_addk_i32"] = computing<i32>([](auto in) { return in.checked(i64{in.d} + sign_extend(in.a, 16)); });
  table["s_mulk_i32"] = computing<u32>([](auto in) { return in.d * sign_extend(in.a, 16); });
  table["s_pack_ll_b32_b16"] = computing<u32>([](auto in) { return (in.a & 0xffff) | in.b << 16; });
  table["s_pack_lh_b32_b16"] = computing<u32>([](auto in) { return (in.a & 0xffff) | (in.b & 0xffff0000); });
  table["s_pack_hl_b32_b16"] = computing<u32>([](auto in) { return in.a >> 16 | in.b << 16; });
  table["s_pack_hh_b32_b16"] = computing<u32>([](auto in) { return in.a >> 16 | (in.b & 0xffff0000); });
  table["s_cvt_hi_f32_f16"] = computing<u32>([](auto in) { return std::bit_cast<u32>(from_half(in.a >> 16)); });
}

// An element of an array that is held in registers. m0 is its index.
Step decode_indexed_move(const Instruction& instruction) {
  const bool of_source = instruction.name.starts_with("s_movrels_b");
  if (!of_source && !instruction.name.starts_with("s_movreld_b")) return {};
  return [of_source, type = Type{instruction.name.ends_with("64") ? 64 : 32},
          operands = instruction.operands](Wave& wave) {
    std::array moved = {operands.at(0), operands.at(1)};
    int& index = moved[of_source ? 1 : 0].index;
    if (wave.s[kM0] >= static_cast<u32>(kVcc - index)) throw Fault("an index past the registers");
    index += static_cast<int>(wave.s[kM0]);
    wave.set_scalar(moved[0].index, wave.scalar(moved[1], type), type.bits);
  };
}

Step decode_scalar_comparison(const Instruction& instruction) {
  const std::string& name = instruction.name;
  const bool short_constant = name.starts_with("s_cmpk_");
  if (!short_constant && !name.starts_with("s_cmp_")) return {};
  const std::optional<Comparison> comparison = find_comparison(name.substr(name.find('_', 2) + 1));
  if (!comparison) return {};
  const Type type = comparison->order->sources[0];
  Operand b = instruction.operands.at(1);
  if (short_constant) b.integer = type.is_signed ? sign_extend(b.integer, 16) : b.integer & 0xffff;
  return [type, b, a = instruction.operands[0], comparison = *comparison](Wave& wave) {
    wave.scc = (comparison.order->once({wave.scalar(a, type), wave.scalar(b, type)}) & comparison.accepted) != 0;
  };
}

// gfx12's scalar floats, and its vector instructions with a scalar result, compute what one lane would.
Step decode_scalar_float(Instruction& instruction) {
  const std::string& name = instruction.name;
  const bool of_floats = name.find("_f32") != std::string::npos || name.find("_f16") != std::string::npos;
  if (!of_floats || (!name.starts_with("s_") && !name.starts_with("v_s_"))) return {};
  const LaneFunction* function = find_lane_function(name.substr(name.find("s_") + 2));
  if (function == nullptr) return {};
  if (function->accumulates) instruction.operands.push_back(instruction.operands.at(0));
  instruction.expect_operands(1 + function->sources.size());
  return [function, operands = instruction.operands](Wave& wave) {
    std::array<u64, 3> values{};
    for (size_t i = 0; i < function->sources.size(); ++i) {
      const u64 sign = u64{1} << (function->sources[i].bits - 1);
      values[i] = wave.scalar(operands[i + 1], function->sources[i]);
      if (operands[i + 1].absolute) values[i] &= ~sign;
      if (operands[i + 1].negated) values[i] ^= sign;
    }
    wave.set_scalar(operands[0].index, function->once(values));
  };
}

}  // namespace

Step decode_scalar(Instruction& instruction) {
  static const ScalarTable table = [] {
    ScalarTable all;
    add_bit_operations<u32>(all, "32");
    add_bit_operations<u64>(all, "64");
    add_arithmetic(all);
    return all;
  }();
  if (const auto found = table.find(instruction.name); found != table.end()) return found->second(instruction);
  if (Step step = decode_indexed_move(instruction)) return step;
  if (Step step = decode_scalar_comparison(instruction)) return step;
  return decode_scalar_float(instruction);
}

}  // namespace amd_emulator
