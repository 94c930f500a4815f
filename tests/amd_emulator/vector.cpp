// Vector instructions in which each lane works alone, on one value.
#include <set>

#include "decode.h"
#include "operands.h"

namespace amd_emulator {
namespace {

Field sdwa_field(const std::string& name) {
  static const std::map<std::string, Field> fields = {{"BYTE_0", {0, 8}},  {"BYTE_1", {8, 8}},   {"BYTE_2", {16, 8}},
                                                      {"BYTE_3", {24, 8}}, {"WORD_0", kLowHalf}, {"WORD_1", kHighHalf},
                                                      {"DWORD", {}}};
  return fields.at(name);
}

// SDWA and op_sel both choose a part of each source. Returns whether op_sel sends the result to the upper half.
bool select_parts(Instruction& instruction, std::span<Operand> sources) {
  const u32 upper = instruction.take_bits("op_sel");
  for (size_t i = 0; i < sources.size(); ++i) {
    if (const auto part = instruction.take("src" + std::to_string(i) + "_sel")) sources[i].field = sdwa_field(*part);
    if ((upper >> i & 1) != 0) sources[i].field = kHighHalf;
  }
  return upper >> sources.size() != 0;
}

// From gfx10 on, a 16-bit result leaves the other half alone. On gfx9 only the instructions that have op_sel do.
// See zeroesHigh16BitsOfDest in LLVM.
bool keeps_other_half(const std::string& name, const Chip& chip) {
  static const std::set<std::string> with_op_sel = {"fma_f16", "div_fixup_f16", "mad_u16",
                                                    "mad_i16", "add_i16",       "sub_i16"};
  return chip.generation > 9 || with_op_sel.contains(name) || name.find("3_") != std::string::npos;
}

Destination destination_of(Instruction& instruction, Type result, bool upper_half, const Chip& chip) {
  const Operand& operand = instruction.operands.at(0);
  Destination destination{operand.index, result.bits == 64 ? 2 : 1};
  if (instruction.is_sdwa) {
    static const std::map<std::string, Destination::Rest> rests = {{"UNUSED_PAD", Destination::kZeroed},
                                                                   {"UNUSED_PRESERVE", Destination::kKept},
                                                                   {"UNUSED_SEXT", Destination::kSignExtended}};
    destination.field = sdwa_field(instruction.take("dst_sel").value_or("DWORD"));
    destination.rest = rests.at(instruction.take("dst_unused").value_or("UNUSED_PAD"));
  } else if (result.bits == 16) {
    destination.field = upper_half || operand.field.first > 0 ? kHighHalf : kLowHalf;
    if (keeps_other_half(instruction.name.substr(2), chip)) destination.rest = Destination::kKept;
  }
  return destination;
}

Step decode_vector_comparison(Instruction& instruction) {
  const bool sets_exec = instruction.name.starts_with("v_cmpx_");
  if (!sets_exec && !instruction.name.starts_with("v_cmp_")) return {};
  const std::optional<Comparison> comparison = find_comparison(instruction.name.substr(sets_exec ? 7 : 6));
  if (!comparison || instruction.operands.size() < 2) return {};
  const std::span sources = std::span(instruction.operands).last(2);
  select_parts(instruction, sources);
  // From gfx10 on, v_cmpx writes only the lane mask.
  const int mask = instruction.operands.size() == 2 ? kNull : instruction.operands[0].index;
  return [=, order = Computation(*comparison->order, sources), accepted = comparison->accepted](Wave& wave) {
    const u64 lanes = order.test(wave, accepted);
    wave.set_mask(mask, lanes);
    if (sets_exec) wave.set_mask(kExec, lanes);
  };
}

// Moves between registers, of which one or both may be chosen at run time.
Step decode_move(const Instruction& instruction) {
  const std::string& name = instruction.name;
  const bool source_by_m0 = name == "v_movrels_b32" || name == "v_movrelsd_b32";
  const bool destination_by_m0 = name == "v_movreld_b32" || name == "v_movrelsd_b32";
  if (!source_by_m0 && !destination_by_m0 && (name != "v_mov_b32" || instruction.is_sdwa)) return {};
  instruction.expect_operands(2);
  return [=, to = instruction.operands[0].index, from = instruction.operands[1]](Wave& wave) {
    const auto shifted = [](int index, u64 shift) {
      if (index + shift >= kVectorRegisters) throw Fault("an index past the registers");
      return static_cast<int>(index + shift);
    };
    Source source{from};
    if (from.kind == Operand::kVector)
      source.operand.index = shifted(from.index, source_by_m0 ? wave.s[kM0] : wave.source_shift);
    RowPair spare;
    wave.set_row(shifted(to, destination_by_m0 ? wave.s[kM0] : wave.destination_shift), *source.read(wave, spare));
  };
}

Step decode_swap(const Instruction& instruction) {
  if (instruction.name != "v_swap_b32") return {};
  return [a = instruction.operands.at(0).index, b = instruction.operands.at(1).index](Wave& wave) {
    wave.for_active_lanes([&](int lane) { std::swap(wave.v[a][lane], wave.v[b][lane]); });
  };
}

// Counts the bits of half a mask that belong to lower lanes. Kernels find their lane's number with it.
Step decode_count_below(const Instruction& instruction) {
  const bool upper = instruction.name == "v_mbcnt_hi_u32_b32";
  if (!upper && instruction.name != "v_mbcnt_lo_u32_b32") return {};
  instruction.expect_operands(3);
  return [upper, to = instruction.operands[0].index, mask = Source{instruction.operands[1]},
          start = Source{instruction.operands[2]}](Wave& wave) {
    std::array<RowPair, 2> spares;
    const Row& masks = *mask.read(wave, spares[0]);
    const Row& starts = *start.read(wave, spares[1]);
    wave.for_active_lanes([&](int lane) {
      wave.v[to][lane] = starts[lane] + std::popcount(masks[lane] & low_bits(lane) >> (upper ? 32 : 0));
    });
  };
}

// The name in the table of lane functions.
std::string function_name(Instruction& instruction, const Chip& chip) {
  std::string name = instruction.name.substr(2);
  if (name.ends_with("_iu8") || name.ends_with("_iu4")) name += " " + std::to_string(instruction.take_bits("neg_lo"));
  if (chip.flushes_in_products && find_lane_function(name + " flushing") != nullptr) name += " flushing";
  return name;
}

Step decode_arithmetic(Instruction& instruction, const Chip& chip) {
  const std::string name = function_name(instruction, chip);
  const LaneFunction* function = find_lane_function(name);
  if (function == nullptr || instruction.operands.size() < 2) return {};
  const std::span written = std::span(instruction.operands).subspan(first_source_of(instruction));
  const bool upper_half = select_parts(instruction, written);
  std::vector<Operand> sources(written.begin(), written.end());
  if (function->accumulates) sources.push_back(instruction.operands[0]);
  if (name == "cndmask_b32" && sources.size() == 2) sources.push_back({Operand::kScalar, kVcc});  // in a v_dual pair
  const std::optional<Computation> value = find_computation(name, sources, instruction.take("clamp").has_value());
  if (!value) return {};
  const Destination destination = destination_of(instruction, function->result, upper_half, chip);
  const int carry_to = instruction.operands[1].index;
  std::optional<Computation> carry;
  if (carry_to != kNull) carry = find_computation(name + " carry", sources, false);
  return [value = *value, destination, carry, carry_to](Wave& wave) {
    RowPair result;
    value.run(wave, result);
    if (carry) wave.set_mask(carry_to, carry->test(wave, ~0U));
    destination.write(wave, result);
  };
}

}  // namespace

size_t first_source_of(const Instruction& instruction) {
  return find_lane_function(instruction.name.substr(2) + " carry") == nullptr ? 1 : 2;
}

Step decode_vector(Instruction& instruction, const Chip& chip) {
  if (!instruction.name.starts_with("v_")) return {};
  if (Step step = decode_vector_comparison(instruction)) return step;
  if (Step step = decode_move(instruction)) return step;
  if (Step step = decode_swap(instruction)) return step;
  if (Step step = decode_count_below(instruction)) return step;
  return decode_arithmetic(instruction, chip);
}

}  // namespace amd_emulator
