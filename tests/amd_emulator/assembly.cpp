#include "assembly.h"

#include <cctype>

#include "fault.h"

namespace amd_emulator {
namespace {

// Spaces and commas part words, except within brackets.
std::vector<std::string> words_of(const std::string& text) {
  std::vector<std::string> words(1);
  int depth = 0;
  for (const char letter : text) {
    depth += static_cast<int>(letter == '[' || letter == '(') - static_cast<int>(letter == ']' || letter == ')');
    if (depth > 0 || (letter != ',' && std::isspace(letter) == 0)) {
      words.back() += letter;
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  if (words.size() > 1 && words.back().empty()) words.pop_back();
  return words;
}

bool unwrap(std::string& word, const std::string& before, const std::string& after) {
  if (!word.starts_with(before) || !word.ends_with(after)) return false;
  word = word.substr(before.size(), word.size() - before.size() - after.size());
  return true;
}

// Generations renamed many instructions. The tables of meanings hold the spelling on the right.
std::string common_spelling(std::string name) {
  static const std::vector<std::pair<std::string, std::string>> parts = {{"v_dual_", "v_"},
                                                                         {"_nc_", "_"},
                                                                         {"_num_", "_"},
                                                                         {"_legacy_f32", "_dx9_zero_f32"},
                                                                         {"_andn2_", "_and_not1_"},
                                                                         {"_andn1_", "_and_not0_"},
                                                                         {"_orn2_", "_or_not1_"},
                                                                         {"_orn1_", "_or_not0_"},
                                                                         {"s_addc_", "s_add_co_ci_"},
                                                                         {"s_subb_", "s_sub_co_ci_"},
                                                                         {"s_add_co_i", "s_add_i"},
                                                                         {"s_add_co_u", "s_add_u"},
                                                                         {"s_sub_co_i", "s_sub_i"},
                                                                         {"s_sub_co_u", "s_sub_u"},
                                                                         {"s_addk_co_", "s_addk_"},
                                                                         {"s_ff1_", "s_ctz_"},
                                                                         {"s_flbit_i32_b", "s_clz_i32_u"},
                                                                         {"s_flbit_", "s_cls_"},
                                                                         {"v_addc_co_", "v_add_co_ci_"},
                                                                         {"v_subb_co_", "v_sub_co_ci_"},
                                                                         {"v_subbrev_co_", "v_subrev_co_ci_"},
                                                                         {"v_mad_co_", "v_mad_"},
                                                                         {"v_ffbh_u32", "v_clz_i32_u32"},
                                                                         {"v_ffbl_b32", "v_ctz_i32_b32"},
                                                                         {"v_ffbh_i32", "v_cls_i32"},
                                                                         {"v_cvt_flr_", "v_cvt_floor_"},
                                                                         {"v_cvt_rpi_", "v_cvt_nearest_"},
                                                                         {"_pkrtz_", "_pk_rtz_"},
                                                                         {"v_dot2acc_", "v_dot2c_"},
                                                                         {"v_accvgpr_read_", "v_mov_"},
                                                                         {"v_accvgpr_write_", "v_mov_"},
                                                                         {"v_accvgpr_mov_", "v_mov_"},
                                                                         {"ds_read2st64_", "ds_load_2addr_stride64_"},
                                                                         {"ds_read2_", "ds_load_2addr_"},
                                                                         {"ds_read_", "ds_load_"},
                                                                         {"ds_write2st64_", "ds_store_2addr_stride64_"},
                                                                         {"ds_write2_", "ds_store_2addr_"},
                                                                         {"ds_write_", "ds_store_"},
                                                                         {"ds_wrxchg_", "ds_storexchg_"}};
  for (const auto& [from, to] : parts) {
    if (const size_t at = name.find(from); at != std::string::npos) name.replace(at, from.size(), to);
  }
  return name;
}

bool read_register(std::string word, Operand& operand) {
  static const std::map<std::string, int> named = {{"vcc", kVcc},
                                                   {"vcc_lo", kVcc},
                                                   {"vcc_hi", kVcc + 1},
                                                   {"exec", kExec},
                                                   {"exec_lo", kExec},
                                                   {"exec_hi", kExec + 1},
                                                   {"flat_scratch_lo", kFlatScratch},
                                                   {"flat_scratch_hi", kFlatScratch + 1},
                                                   {"m0", kM0},
                                                   {"null", kNull}};
  operand.kind = Operand::kScalar;
  if (const auto found = named.find(word); found != named.end()) {
    operand.index = found->second;
    return true;
  }
  if (unwrap(word, "ttmp", "")) {
    operand.index = kFirstTrapTemporary;
  } else if (!unwrap(word, "s", "")) {
    operand.kind = Operand::kVector;
    if (word.starts_with('a')) operand.index = kFirstAccumulator;
    if (!unwrap(word, "v", "") && !unwrap(word, "a", "")) return false;
  }
  const bool is_range = unwrap(word, "[", "]");
  if (std::isdigit(word[0]) == 0) return false;
  operand.index += std::stoi(word);
  if (is_range) operand.count = std::stoi(word.substr(word.find(':') + 1)) - std::stoi(word) + 1;
  if (word.ends_with(".l")) operand.field = kLowHalf;
  if (word.ends_with(".h")) operand.field = kHighHalf;
  return true;
}

std::optional<Operand> read_operand(std::string word) {
  Operand operand;
  operand.negated = unwrap(word, "neg(", ")") || (std::isdigit(word[1]) == 0 && unwrap(word, "-", ""));
  operand.absolute = unwrap(word, "|", "|");
  operand.sign_extends = unwrap(word, "sext(", ")");
  if (word == "off") return operand;
  if (word == "src_scc") {
    operand.kind = Operand::kScc;
  } else if (word == "src_shared_base" || word == "src_private_base") {
    operand.kind = Operand::kInteger;
    operand.integer = static_cast<i64>(u64{word == "src_shared_base" ? kSharedAperture : kPrivateAperture} << 32);
  } else if (std::isdigit(word[0]) == 0 && word[0] != '-') {
    if (!read_register(word, operand)) return std::nullopt;
  } else if (word.find('.') != std::string::npos) {
    operand.kind = Operand::kReal;
    operand.real = std::stod(word);
  } else {
    operand.kind = word.starts_with("0x") ? Operand::kLiteral : Operand::kInteger;
    operand.integer = static_cast<i64>(std::stoull(word, nullptr, 0));
  }
  return operand;
}

}  // namespace

u64 Operand::bits_as(Type type) const {
  if (kind == kReal) {
    if (type.bits == 64) return std::bit_cast<u64>(real);
    return type.bits == 16 && type.is_float ? to_half(real) : std::bit_cast<u32>(static_cast<float>(real));
  }
  // A literal has 32 bits. They are the upper half of a float64.
  if (kind == kLiteral && type.bits == 64 && integer >> 32 == 0) {
    if (type.is_float) return integer << 32;
    if (type.is_signed) return static_cast<i32>(integer);
  }
  return integer;
}

Instruction::Instruction(const std::string& text) {
  const std::vector<std::string> words = words_of(text);
  name = words[0];
  is_sdwa = unwrap(name, "", "_sdwa");
  is_dpp = unwrap(name, "", "_dpp");
  unwrap(name, "", "_e32");
  unwrap(name, "", "_e64");
  name = common_spelling(name);
  for (size_t i = 1; i < words.size(); ++i) {
    if (const std::optional<Operand> operand = read_operand(words[i])) {
      operands.push_back(*operand);
    } else {
      const size_t end = words[i].find_first_of(":(");  // as in offset:4 and gpr_idx(DST)
      modifiers_[words[i].substr(0, end)] = end == std::string::npos ? "" : words[i].substr(end + 1);
    }
  }
}

std::optional<std::string> Instruction::take(const std::string& modifier) {
  const auto node = modifiers_.extract(modifier);
  return node ? std::optional(node.mapped()) : std::nullopt;
}

i64 Instruction::take_number(const std::string& modifier, i64 otherwise) {
  const std::optional<std::string> value = take(modifier);
  return value ? std::stoll(*value, nullptr, 0) : otherwise;
}

std::vector<int> Instruction::take_list(const std::string& modifier) {
  std::vector<int> digits;
  for (const char letter : take(modifier).value_or("")) {
    if (std::isdigit(letter) != 0) digits.push_back(letter - '0');
  }
  return digits;
}

u32 Instruction::take_bits(const std::string& modifier, u32 otherwise) {
  const std::vector<int> digits = take_list(modifier);
  u32 bits = 0;
  for (size_t i = 0; i < digits.size(); ++i) bits |= digits[i] << i;
  return digits.empty() ? otherwise : bits;
}

void Instruction::check_all_taken() const {
  if (!modifiers_.empty()) throw Fault("unknown modifier " + modifiers_.begin()->first);
}

void Instruction::expect_operands(size_t count) const {
  if (operands.size() != count) throw Fault("unknown form: expected " + std::to_string(count) + " operands");
}

std::optional<u32> condition_named(const std::string& name) {
  // In the order of their encodings, which is also the set of Orders that each accepts.
  static const std::vector<std::string> names = {"f", "lt",  "eq",  "le",  "gt",  "lg",  "ge",  "o",
                                                 "u", "nge", "nlg", "ngt", "nle", "neq", "nlt", "t"};
  const auto found = std::ranges::find(names, name == "ne" ? "lg" : name == "tru" ? "t" : name);
  return found == names.end() ? std::nullopt : std::optional<u32>(found - names.begin());
}

}  // namespace amd_emulator
